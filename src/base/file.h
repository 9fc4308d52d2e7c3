#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// Files that the user names on the command line. The node's own files go through host/host.h.
namespace gpunode {

// Reads to the end, or fails with EFBIG past `limit`. `name` is for the error.
[[nodiscard]] Result<std::string> read_all(int fd, std::string_view name, size_t limit);
[[nodiscard]] Result<void> write_all(int fd, std::string_view name, std::string_view data);
// "-" is standard input.
[[nodiscard]] Result<std::string> read_input(const std::string& path, size_t limit);
// Replaces the file in one step or not at all, keeping its mode, its owner and a link to it.
// A pipe or a device is written to in place.
[[nodiscard]] Result<void> write_atomically(const std::string& path, std::string_view data);

}  // namespace gpunode
