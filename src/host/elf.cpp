#include "host/elf.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "base/format.h"
#include "base/version.h"

namespace gpunode {
namespace {

#ifdef __aarch64__
constexpr uint16_t kMachine = EM_AARCH64;
#elif defined(__powerpc64__)
constexpr uint16_t kMachine = EM_PPC64;
#else
constexpr uint16_t kMachine = EM_X86_64;
#endif

constexpr size_t kMaxSegments = 256;
constexpr size_t kMaxDynamicEntries = 1024;
constexpr size_t kMaxNameSize = 4096;
constexpr size_t kMaxSearchPathSize = 128 * size_t{1024};  // Spack and Nix name hundreds of directories
constexpr size_t kMaxSymbolTableSize = 64 * kMebibyte;

template <class Record>
std::optional<std::vector<Record>> read_structs(const ByteSource& source, uint64_t offset, size_t count) {
  const std::string bytes = source(offset, count * sizeof(Record));
  if (count == 0 || bytes.size() != count * sizeof(Record)) return std::nullopt;
  std::vector<Record> records(count);
  std::memcpy(records.data(), bytes.data(), bytes.size());
  return records;
}

std::string read_string(const ByteSource& source, uint64_t offset, size_t limit = kMaxNameSize) {
  const std::string text = source(offset, limit);
  return text.substr(0, text.find('\0'));
}

// The headers come in many small pieces, so the start of the file is read once.
ByteSource source_of(const UniqueFd& file) {
  constexpr size_t kStartSize = 2 * kMaxNameSize;
  return [&file, start = read_at(file, 0, kStartSize)](uint64_t offset, size_t size) {
    const bool is_at_start = offset <= start.size() && size <= start.size() - offset;
    return is_at_start ? start.substr(offset, size) : read_at(file, offset, size);
  };
}

Result<std::string> read_symbol_section(const Host& host, std::string_view path, std::string_view name) {
  std::string bytes = read_elf_section(host, path, name, kMaxSymbolTableSize);
  if (bytes.empty()) return fail(fmt::format("{}: it has no {} section", path, name), ENOENT);
  if (bytes.size() == kMaxSymbolTableSize)
    return fail(fmt::format("{}: its {} section is too large", path, name), EFBIG);
  return bytes;
}

std::optional<uint64_t> offset_of(const std::vector<Elf64_Phdr>& segments, uint64_t address) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && address >= segment.p_vaddr &&
        address - segment.p_vaddr < segment.p_filesz) {
      return segment.p_offset + (address - segment.p_vaddr);
    }
  }
  return std::nullopt;
}

// Elf64_Dyn without its union.
struct DynamicEntry {
  int64_t tag;
  uint64_t value;
};

Result<void> read_dynamic(const ByteSource& source, const std::vector<Elf64_Phdr>& segments,
                          const Elf64_Phdr& dynamic, Elf& elf) {
  const size_t count = std::min<size_t>(dynamic.p_filesz / sizeof(DynamicEntry), kMaxDynamicEntries);
  auto entries = read_structs<DynamicEntry>(source, dynamic.p_offset, count);
  if (!entries) return fail("its dynamic section is cut short");
  entries->erase(std::ranges::find(*entries, DT_NULL, &DynamicEntry::tag), entries->end());
  if (entries->size() == kMaxDynamicEntries) return fail("its dynamic section is too long", EFBIG);
  const auto table = std::ranges::find(*entries, DT_STRTAB, &DynamicEntry::tag);
  const auto strings = table != entries->end() ? offset_of(segments, table->value) : std::nullopt;
  if (!strings) return fail("it has no string table");
  std::optional<uint64_t> rpath;
  std::optional<uint64_t> runpath;
  for (const auto& [tag, value] : *entries) {
    if (tag == DT_SONAME) elf.soname = read_string(source, *strings + value);
    if (tag == DT_RPATH) rpath = *strings + value;
    if (tag == DT_RUNPATH) runpath = *strings + value;
    if (tag == DT_NEEDED) elf.needed.push_back(read_string(source, *strings + value));
  }
  if (rpath) elf.rpath = read_string(source, *rpath, kMaxSearchPathSize);
  if (runpath) elf.runpath = read_string(source, *runpath, kMaxSearchPathSize);
  if (std::max(elf.rpath.size(), elf.runpath.size()) == kMaxSearchPathSize)
    return fail("its search path is too long", EFBIG);
  return {};
}

}  // namespace

Result<Elf> parse_elf(const ByteSource& source) {
  if (source(0, SELFMAG) != ELFMAG) return fail("not an ELF file");
  const auto headers = read_structs<Elf64_Ehdr>(source, 0, 1);
  if (!headers) return fail("its ELF header is cut short");
  const Elf64_Ehdr& header = headers->front();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kMachine) return Elf();
  if (header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > kMaxSegments)
    return fail("its ELF header is malformed");
  const auto segments = read_structs<Elf64_Phdr>(source, header.e_phoff, header.e_phnum);
  if (!segments) return fail("its program headers are cut short");

  Elf elf{.native = true};
  for (const Elf64_Phdr& segment : *segments) {
    if (segment.p_type == PT_INTERP) elf.interpreter = read_string(source, segment.p_offset);
    // The loader would map the missing part, and the program would die of SIGBUS.
    if (segment.p_type == PT_LOAD && segment.p_filesz > 0 &&
        source(segment.p_offset + segment.p_filesz - 1, 1).empty()) {
      return fail("the file is cut short");
    }
  }
  if (const auto dynamic = std::ranges::find(*segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
      dynamic != segments->end()) {
    if (const Result<void> read = read_dynamic(source, *segments, *dynamic, elf); !read)
      return fail(read.error());
  }
  return elf;
}

Result<Elf> read_elf(const Host& host, std::string_view path) {
  const Result<UniqueFd> file = host.open_regular(path);
  if (!file) return fail(file.error());
  Result<Elf> elf = parse_elf(source_of(*file));
  if (elf) return elf;
  // A file that passes a limit of ours is not damaged.
  return fail(fmt::format("{}: {}", path, elf.error().message), elf.error().code == EFBIG ? EFBIG : ENOEXEC);
}

std::optional<ElfSection> find_elf_section(const ByteSource& source, std::string_view name) {
  const auto headers = read_structs<Elf64_Ehdr>(source, 0, 1);
  if (!headers || headers->front().e_shnum > kMaxSegments) return std::nullopt;
  const Elf64_Ehdr& header = headers->front();
  const auto sections = read_structs<Elf64_Shdr>(source, header.e_shoff, header.e_shnum);
  if (!sections || header.e_shstrndx >= sections->size()) return std::nullopt;
  const uint64_t names = (*sections)[header.e_shstrndx].sh_offset;
  for (const Elf64_Shdr& section : *sections) {
    if (read_string(source, names + section.sh_name) == name)
      return ElfSection{.offset = section.sh_offset, .size = section.sh_size};
  }
  return std::nullopt;
}

std::string read_elf_section(const Host& host, std::string_view path, std::string_view name, size_t limit) {
  const Result<UniqueFd> file = host.open_regular(path);
  if (!file) return {};
  const std::optional<ElfSection> section = find_elf_section(source_of(*file), name);
  return section ? read_at(*file, section->offset, std::min<size_t>(section->size, limit)) : "";
}

Result<ElfSymbols> read_elf_symbols(const Host& host, std::string_view path,
                                    bool (*is_wanted)(std::string_view)) {
  constexpr size_t kLongestWanted = 256;
  const Result<std::string> table = read_symbol_section(host, path, ".dynsym");
  if (!table) return fail(table.error());
  const Result<std::string> names = read_symbol_section(host, path, ".dynstr");
  if (!names) return fail(names.error());
  ElfSymbols symbols;
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= table->size(); at += sizeof(Elf64_Sym)) {
    Elf64_Sym symbol{};
    std::memcpy(&symbol, &(*table)[at], sizeof symbol);
    if (symbol.st_name >= names->size()) return fail(fmt::format("{}: its symbol table is malformed", path));
    const std::string_view start = std::string_view(*names).substr(symbol.st_name, kLongestWanted);
    const std::string_view name = start.substr(0, start.find('\0'));
    if (name == start || !is_wanted(name)) continue;
    if (symbol.st_shndx != SHN_UNDEF) {
      symbols.defined.emplace_back(name);
    } else if (ELF64_ST_BIND(symbol.st_info) != STB_WEAK) {
      symbols.undefined.emplace_back(name);
    }
  }
  std::ranges::sort(symbols.defined);
  std::ranges::sort(symbols.undefined);
  return symbols;
}

Result<std::string> read_glibc_version(const Host& host, std::string_view path) {
  constexpr std::string_view kPrefix = "GLIBC_2.";
  const Result<std::string> names = read_symbol_section(host, path, ".dynstr");
  if (!names) return fail(names.error());
  int64_t newest = 0;
  for (size_t at = names->find(kPrefix); at != std::string::npos; at = names->find(kPrefix, at + 1))
    newest = std::max(newest, Version(std::string_view(*names).substr(at + kPrefix.size(), 4)).first());
  return newest > 0 ? fmt::format("2.{}", newest) : "";
}

}  // namespace gpunode
