#include "inject/hook/loader_setup.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/path.h"
#include "host/loader.h"
#include "inject/rooted_write.h"

namespace gpunode {
namespace {

constexpr const char* kCachePath = "/etc/ld.so.cache";
// ldconfig reads these in the order of their names.
constexpr const char* kCompatConfig = "/etc/ld.so.conf.d/00-compat-gpunode.conf";
constexpr const char* kFirstConfig = "/etc/ld.so.conf.d/00-gpunode.conf";
constexpr const char* kLastConfig = "/etc/ld.so.conf.d/zz-gpunode.conf";
constexpr size_t kMaxCacheSize = 16 * kMebibyte;
constexpr size_t kMaxPathFileSize = 65536;

Strings folders_of(const std::vector<CacheEntry>& entries) {
  std::set<std::string> seen;
  Strings folders;
  for (const CacheEntry& entry : entries) {
    if (const auto [folder, fresh] = seen.insert(parent_of(entry.path)); fresh) folders.push_back(*folder);
  }
  return folders;
}

// The image's own libraries live there too, so it must not move ahead of /usr/local/lib and the like.
bool is_system_folder(std::string_view folder) {
  if (folder.starts_with("/usr/")) folder.remove_prefix(std::string_view("/usr").size());
  return folder == "/lib" || folder == "/lib64" || folder == join_path("/lib", multiarch_triplet());
}

// These files only matter if the container runs ldconfig later, so a read-only volume there is no failure.
Result<void> write_config(const Host& image, const std::string& path, const Strings& lines) {
  const Result<void> written =
      lines.empty() ? remove_entry(image, path) : replace_file(image, path, join(lines, "\n") + "\n");
  return !written && (written.error().code == EROFS || written.error().code == EBUSY) ? Result<void>()
                                                                                      : written;
}

Result<void> configure_ldconfig(const Host& image, const Strings& folders) {
  Strings first;
  Strings last;
  for (const std::string& folder : folders) (is_system_folder(folder) ? last : first).push_back(folder);
  Result<void> done = write_config(image, kFirstConfig, first);
  if (done) done = write_config(image, kLastConfig, last);
  if (done && !image.exists("/etc/ld.so.conf"))
    done = write_config(image, "/etc/ld.so.conf", {"include /etc/ld.so.conf.d/*.conf"});
  return done;
}

// musl has no cache. It searches the folders of one file, or three of its own if there is none.
Result<void> configure_musl(const Host& image, const Strings& folders) {
  const std::string_view processor = cut(multiarch_triplet(), "-").first;
  if (!image.exists(fmt::format("/lib/ld-musl-{}.so.1", processor))) return {};
  const std::string path = fmt::format("/etc/ld-musl-{}.path", processor);
  const std::string old =
      read_image_file(image, path, kMaxPathFileSize).value_or("/lib:/usr/local/lib:/usr/lib");
  Strings searched = owned(words(old, ":\n"));
  for (const std::string& folder : folders) add_once(searched, folder);
  return replace_file(image, path, join(searched, "\n") + "\n");
}

// Some images configure a folder and never run ldconfig, since NVIDIA's hook runs it for them.
// The folders that the cache does know are not read again, which is what keeps this hook fast.
void add_unindexed_folders(const Host& image, CacheFile& cache) {
  std::set<std::pair<uint64_t, uint64_t>> indexed;
  const auto is_new = [&](const std::string& folder) {
    const Result<FileInfo> info = image.stat(folder);
    return info && indexed.emplace(info->file_system, info->inode).second;
  };
  for (const std::string& folder : folders_of(cache.entries)) is_new(folder);
  for (const std::string& folder : configured_folders(image)) {
    if (is_new(folder))
      add_as_last_resort(cache, link_and_index(image, folder).value_or(std::vector<CacheEntry>()));
  }
}

Result<void> write_cache(const Host& image, std::vector<CacheEntry> libraries) {
  // A damaged cache is no cache to the loader either.
  CacheFile cache =
      read_image_file(image, kCachePath, kMaxCacheSize).and_then(parse_cache_file).value_or(CacheFile());
  add_unindexed_folders(image, cache);
  add_overriding(cache, std::move(libraries));
  return replace_file(image, kCachePath, serialize(cache));
}

}  // namespace

Result<void> make_links(const Host& image, const std::vector<Link>& links) {
  for (const Link& link : links) {
    const Result<void> made = replace_link(image, link.path, link.target);
    if (!made && made.error().code != EBUSY) return made;
  }
  return {};
}

Result<std::vector<CacheEntry>> link_and_index(const Host& image, const std::string& folder) {
  FolderIndex index = index_folder(image, folder);
  return make_links(image, index.missing_links).map([&] { return std::move(index.entries); });
}

Result<void> choose_compat_folder(const Host& image, const std::string& folder) {
  return write_config(image, kCompatConfig, folder.empty() ? Strings() : Strings{folder});
}

Result<void> set_up_loader(const Host& image, std::vector<CacheEntry> libraries) {
  const Strings folders = folders_of(libraries);
  const std::string compat(trim(read_image_file(image, kCompatConfig, kMaxPathFileSize).value_or("")));
  if (compat.starts_with('/')) {
    const Result<std::vector<CacheEntry>> newer = link_and_index(image, compat);
    if (!newer) return fail(newer.error());
    libraries.insert(libraries.begin(), newer->begin(), newer->end());
  }
  return write_cache(image, std::move(libraries))
      .and_then([&] { return configure_ldconfig(image, folders); })
      .and_then([&] { return configure_musl(image, folders); });
}

}  // namespace gpunode
