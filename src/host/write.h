#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "host/host.h"

// Changes under a root that may be hostile. A path's directory is resolved inside the root, and the change is
// made through that directory's descriptor, so no link and no rename can send it elsewhere.
namespace gpunode {

// For system calls that take no descriptor.
std::string descriptor_path(const UniqueFd& file);

// Makes what is missing, also behind a dangling link.
[[nodiscard]] Result<UniqueFd> make_directories(const Host& root, std::string_view path);

struct NewFile {
  UniqueFd file;
  std::string name;
};
// A world-readable file under a fresh hidden name. `path` is for the error.
[[nodiscard]] Result<NewFile> create_file_in(const UniqueFd& directory, std::string_view path,
                                             std::string_view data);

enum class Flush : bool { no, to_disk };
// These put a new entry in the old one's place. The old one is never opened, nor followed if it is a link.
[[nodiscard]] Result<void> replace_file(const Host& root, const std::string& path, std::string_view data,
                                        Flush flush = Flush::no);
[[nodiscard]] Result<void> replace_link(const Host& root, const std::string& path, const std::string& target);
// Succeeds if there is no such entry.
[[nodiscard]] Result<void> remove_entry(const Host& root, const std::string& path);

}  // namespace gpunode
