#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/host.h"
#include "inject/hook/cache_file.h"

// Reading a container's root before it starts. Whatever is in it may be hostile.
namespace gpunode {

// The root of the container that an OCI state document describes; never the machine's own.
// `config_path` replaces the bundle's config.json if it is not empty.
[[nodiscard]] Result<Host> open_container_root(std::string_view state, const std::string& config_path = "");

// An error for a file or directory of /proc or /sys, where an image's link may lead.
[[nodiscard]] Result<void> check_not_the_kernels(const UniqueFd& file, std::string_view path);
// Only a regular file, and none that a link reaches in /proc or /sys, where reading has effects.
[[nodiscard]] Result<UniqueFd> open_image_file(const Host& image, std::string_view path);
[[nodiscard]] Result<std::string> read_image_file(const Host& image, std::string_view path, size_t limit);

struct Link {
  std::string path, target;
};

// What ldconfig would make of one directory.
struct DirectoryIndex {
  std::vector<CacheEntry> entries;
  std::vector<Link> missing_links;  // from each SONAME to the newest file that has it
};
DirectoryIndex index_directory(const Host& image, const std::string& directory);

// The directories that /etc/ld.so.conf and the files that it includes name, in order.
Strings configured_directories(const Host& image);

}  // namespace gpunode
