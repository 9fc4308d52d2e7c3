#pragma once

#include <string>
#include <vector>

#include "inject/hook/image.h"

namespace gpunode {

// Makes the image's dynamic loader, glibc's or musl's, prefer `libraries` to the image's own. Libraries of
// a directory chosen by choose_compat_directory() come before even those.
[[nodiscard]] Result<void> set_up_loader(const Host& image, std::vector<CacheEntry> libraries,
                                         Strings& warnings);

// Records the choice in the image's loader configuration. "" removes an earlier container's choice.
[[nodiscard]] Result<void> choose_compat_directory(const Host& image, const std::string& directory);

// The directory's libraries, each with the link that its SONAME needs.
[[nodiscard]] Result<std::vector<CacheEntry>> link_and_index(const Host& image, const std::string& directory);

// A path that is a mount point is left alone, since the user mounted something there.
[[nodiscard]] Result<void> make_links(const Host& image, const std::vector<Link>& links);

}  // namespace gpunode
