#pragma once

#include <string>
#include <string_view>

#include "base/atomic_write.h"
#include "host/host.h"

// Changes under a root that may be hostile. A path's directory is resolved inside the root, and the change is
// made through that directory's descriptor, so no link and no rename can redirect it.
namespace gpunode {

// "/proc/self/fd/N", for system calls that take no descriptor.
std::string descriptor_path(const UniqueFd& file);

// Creates the missing directories, including the target of a dangling link.
[[nodiscard]] Result<UniqueFd> make_directories(const Host& root, std::string_view path);

// These two replace the entry atomically, and create its directory. An old entry that is a link is replaced,
// not followed.
[[nodiscard]] Result<void> replace_file(const Host& root, const std::string& path, std::string_view data,
                                        const WriteOptions& options = {});
[[nodiscard]] Result<void> replace_link(const Host& root, const std::string& path, const std::string& target);
// Succeeds if there is no such entry.
[[nodiscard]] Result<void> remove_entry(const Host& root, const std::string& path);

enum class Flush : bool { no, to_disk };
[[nodiscard]] inline Result<void> replace_file(const Host& root, const std::string& path,
                                               std::string_view data, Flush flush) {
  return replace_file(root, path, data, {.flush = flush == Flush::to_disk});
}

}  // namespace gpunode
