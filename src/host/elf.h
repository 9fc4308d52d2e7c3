#pragma once

#include <cstdint>
#include <functional>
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

}  // namespace gpunode
