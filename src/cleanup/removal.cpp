#include "cleanup/removal.h"

#include <fcntl.h>

#include "base/format.h"
#include "base/path.h"
#include "configure/node_files.h"

namespace gpunode {
namespace {

Result<void> remove_tree(const Host& host, const std::string& path) {
  const Result<UniqueFd> parent = host.open_directory(parent_of(path));
  if (!parent) return fail(parent.error());
  const std::string name(base_name(path));
  if (::unlinkat(parent->get(), name.c_str(), 0) == 0 || errno == ENOENT) return {};
  if (errno != EISDIR) return fail_errno(path);
  // The kernel says EBUSY of a mount point before it says that a directory is not empty.
  if (::unlinkat(parent->get(), name.c_str(), AT_REMOVEDIR) == 0) return {};
  if (errno != ENOTEMPTY && errno != EEXIST) return fail_errno(path);
  const Result<Strings> entries = host.list(path);
  if (!entries) return fail(entries.error());
  for (const std::string& entry : *entries) {
    if (Result<void> removed = remove_tree(host, join_path(path, entry)); !removed) return removed;
  }
  if (::unlinkat(parent->get(), name.c_str(), AT_REMOVEDIR) != 0) return fail_errno(path);
  return {};
}

bool is_empty_directory(const Host& host, const std::string& path) {
  const Result<Strings> entries = host.list(path);
  return entries && entries->empty();
}

}  // namespace

NodeChange find_removal(const Host& host, Strings paths, Strings if_empty) {
  std::erase_if(paths, [&](const std::string& path) {
    const Result<FileInfo> info = host.stat(path);
    return !info && info.error().is_absence() && !host.link_target(path);
  });
  Strings named = paths;
  for (const std::string& directory : if_empty) {
    if (is_empty_directory(host, directory)) named.push_back(directory);
  }
  if (named.empty()) return {};
  return {.summary = fmt::format("Remove {}.", join(named)),
          .apply = [&host, paths = std::move(paths), if_empty = std::move(if_empty)]() -> Result<void> {
            for (const std::string& path : paths) {
              if (Result<void> removed = remove_tree(host, path); !removed) return removed;
            }
            for (const std::string& directory : if_empty) remove_directory_if_empty(host, directory);
            return {};
          }};
}

}  // namespace gpunode
