#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/host.h"

namespace gpunode {

struct CachedLibrary {
  std::string soname, path;
};
// In the loader's order of preference.
using LdCache = std::vector<CachedLibrary>;

// The entries whose name starts with "libcu", "libnv" or "libnccl", from any of glibc's three formats.
[[nodiscard]] Result<LdCache> parse_ld_cache(std::string_view bytes);
// A missing cache is an empty one, as it is for the loader.
[[nodiscard]] Result<LdCache> read_ld_cache(const Host& host, std::string_view path = "/etc/ld.so.cache");

}  // namespace gpunode
