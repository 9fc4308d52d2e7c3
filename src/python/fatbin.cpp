#include "python/fatbin.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "base/format.h"

// nvcc puts one fat binary for each source file into .nv_fatbin. Its headers are never compressed.
namespace gpunode {
namespace {

constexpr uint32_t kFatbinMagic = 0xBA55ED50;
constexpr uint16_t kPtxKind = 1, kMachineCodeKind = 2;
constexpr uint64_t kOneGpuFlag = 0x100000, kFamilyFlag = 0x200000;
constexpr size_t kSampledFatbins = 32;
constexpr size_t kMaxImages = 64;

struct FatbinHeader {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;
};

struct ImageHeader {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t size;
  std::array<uint32_t, 3> sizes_and_version;
  uint32_t architecture;
  uint64_t name, flags;
};

template <class Header>
std::optional<Header> read_header(const ByteSource& source, uint64_t offset) {
  const std::string bytes = source(offset, sizeof(Header));
  if (bytes.size() != sizeof(Header)) return std::nullopt;
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

std::string code_name(const ImageHeader& image) {
  const char* family = (image.flags & kFamilyFlag) != 0 ? "f" : "";
  return fmt::format("{}_{}{}", image.kind == kPtxKind ? "compute" : "sm", image.architecture,
                     (image.flags & kOneGpuFlag) != 0 ? "a" : family);
}

// Empty if the images do not fill the fat binary exactly.
Strings read_images(const ByteSource& source, uint64_t at, uint64_t end) {
  Strings code;
  for (size_t count = 0; at < end && count < kMaxImages; ++count) {
    const std::optional<ImageHeader> image = read_header<ImageHeader>(source, at);
    if (!image || image->header_size < sizeof(ImageHeader) || image->size > end - at) return {};
    if (image->kind == kPtxKind || image->kind == kMachineCodeKind) add_once(code, code_name(*image));
    at += image->header_size + image->size;
  }
  return at == end ? code : Strings();
}

}  // namespace

// A few source files are built for special GPUs, and so are libraries that are linked in. So this gives the
// list that most files have, and not the union. A sample is enough, as the library's own files come first.
Strings parse_gpu_code(const ByteSource& source) {
  const ElfSection section = find_elf_section(source, ".nv_fatbin").value_or(ElfSection());
  std::vector<Strings> lists;
  for (uint64_t at = 0; at < section.size && lists.size() < kSampledFatbins;) {
    const std::optional<FatbinHeader> header = read_header<FatbinHeader>(source, section.offset + at);
    if (!header || header->magic != kFatbinMagic || header->size > section.size) break;
    const uint64_t start = section.offset + at + header->header_size;
    lists.push_back(read_images(source, start, start + header->size));
    at = (at + header->header_size + header->size + 7) / 8 * 8;
  }
  const auto usual = std::ranges::find_if(lists, [&](const Strings& list) {
    return 2 * static_cast<size_t>(std::ranges::count(lists, list)) > lists.size();
  });
  return usual != lists.end() ? *usual : Strings();
}

Strings read_gpu_code(const Host& root, std::string_view path) {
  const Result<UniqueFd> file = root.open_regular(path);
  if (!file) return {};
  return parse_gpu_code([&](uint64_t offset, size_t size) { return read_at(*file, offset, size); });
}

}  // namespace gpunode
