#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "host/host.h"

namespace gpunode {

// What the dynamic loader reads from a program or a library.
struct Elf {
  bool native = false;  // 64 bits and this machine's processor; if not, nothing else is filled in
  std::string interpreter, soname, rpath, runpath;
  Strings needed;
};

// Returns at most `size` bytes from `offset`.
using ByteSource = std::function<std::string(uint64_t offset, size_t size)>;

// Reads a bounded part of the file, however large it is or claims to be.
[[nodiscard]] Result<Elf> parse_elf(const ByteSource& source);
[[nodiscard]] Result<Elf> read_elf(const Host& host, std::string_view path);
// The first `limit` bytes of a section, or "".
std::string read_elf_section(const Host& host, std::string_view path, std::string_view name, size_t limit);

struct ElfSection {
  uint64_t offset = 0, size = 0;
};
std::optional<ElfSection> find_elf_section(const ByteSource& source, std::string_view name);

// The names in a library's dynamic symbol table that pass `is_wanted`, sorted. Weak references are left out.
struct ElfSymbols {
  Strings defined, undefined;
};
[[nodiscard]] Result<ElfSymbols> read_elf_symbols(const Host& host, std::string_view path,
                                                  bool (*is_wanted)(std::string_view));
// The newest version of glibc's symbols that a library needs or, for glibc itself, defines: "2.34", or "".
[[nodiscard]] Result<std::string> read_glibc_version(const Host& host, std::string_view path);

}  // namespace gpunode
