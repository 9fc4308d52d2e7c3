#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// Files that the user names on the command line. The node's own files go through host/host.h.
namespace gpunode {

constexpr int kMaxSymbolicLinks = 40;  // in one path, as in the kernel

// Reads to the end, or fails with EFBIG past `limit`. `name` is for the error.
[[nodiscard]] Result<std::string> read_all(int fd, std::string_view name, size_t limit);
[[nodiscard]] Result<void> write_all(int fd, std::string_view name, std::string_view data);
// "-" is standard input.
[[nodiscard]] Result<std::string> read_input(const std::string& path, size_t limit);
// The target of the link `name` in `directory`. `path` is for the error.
[[nodiscard]] Result<std::string> read_link_at(int directory, const std::string& name, std::string_view path);

enum class MakeParents : bool { no, yes };
// Replaces the file in one step or not at all, and keeps its mode, its owner and any link to it. A pipe or a
// device is written in place. Root does not follow another user's link, in any component of the path.
[[nodiscard]] Result<void> write_atomically(const std::string& path, std::string_view data,
                                            MakeParents make_parents = MakeParents::no);

}  // namespace gpunode
