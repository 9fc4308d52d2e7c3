#pragma once

#include <string>
#include <vector>

#include "base/tree.h"
#include "host/host.h"
#include "inject/hook/cache_file.h"

// Reading a container's root before it starts. Its contents may be hostile, so read its files with
// Host::open_plain_file().
namespace gpunode {

// The root of the container that an OCI state document describes. The machine's own root is refused.
// `config_path` replaces the bundle's config.json if it is not empty.
[[nodiscard]] Result<Host> open_container_root(const Tree& state, const std::string& config_path = "");
[[nodiscard]] Result<Host> open_image(const std::string& path);

struct Link {
  std::string path, target;
};

// What ldconfig would make of one directory.
struct DirectoryIndex {
  std::vector<CacheEntry> entries;
  std::vector<Link> missing_links;  // from each SONAME to the newest file that has it
};
DirectoryIndex index_directory(const Host& image, const std::string& directory);

}  // namespace gpunode
