#include "inject/hook/loader_setup.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/format.h"
#include "base/path.h"
#include "host/loader.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr const char* kCachePath = "/etc/ld.so.cache";
// ldconfig reads these in the order of their names.
constexpr const char* kCompatConfig = "/etc/ld.so.conf.d/00-compat-gpunode.conf";
constexpr const char* kFirstConfig = "/etc/ld.so.conf.d/00-gpunode.conf";
constexpr const char* kLastConfig = "/etc/ld.so.conf.d/zz-gpunode.conf";
constexpr size_t kMaxCacheSize = 16 * kMebibyte;
constexpr size_t kMaxPathFileSize = 65536;
constexpr std::chrono::seconds kTimeToIndex{2};

Strings directories_of(const std::vector<CacheEntry>& entries) {
  std::set<std::string> seen;
  Strings directories;
  for (const CacheEntry& entry : entries) {
    if (const auto [directory, fresh] = seen.insert(parent_of(entry.path)); fresh)
      directories.push_back(*directory);
  }
  return directories;
}

// Such a directory also holds the image's own libraries, so it must not move ahead of /usr/local/lib and the
// like in the search order.
bool is_system_directory(std::string_view directory) {
  if (directory.starts_with("/usr/")) directory.remove_prefix(std::string_view("/usr").size());
  return directory == "/lib" || directory == "/lib64" || directory == join_path("/lib", multiarch_triplet());
}

// These files only matter if the container runs ldconfig later, so a read-only volume there is not a failure.
Result<void> write_config(const Host& image, const std::string& path, const Strings& lines) {
  const Result<void> written =
      lines.empty() ? remove_entry(image, path) : replace_file(image, path, join(lines, "\n") + "\n");
  return !written && (written.error().code == EROFS || written.error().code == EBUSY) ? Result<void>()
                                                                                      : written;
}

Result<void> configure_ldconfig(const Host& image, const Strings& directories) {
  Strings first;
  Strings last;
  for (const std::string& directory : directories)
    (is_system_directory(directory) ? last : first).push_back(directory);
  Result<void> done = write_config(image, kFirstConfig, first);
  if (done) done = write_config(image, kLastConfig, last);
  if (done && !image.exists("/etc/ld.so.conf"))
    done = write_config(image, "/etc/ld.so.conf", {"include /etc/ld.so.conf.d/*.conf"});
  return done;
}

// musl has no cache. It searches the directories of one file, or three of its own if there is none.
Result<void> configure_musl(const Host& image, const Strings& directories) {
  const std::string_view processor = cut(multiarch_triplet(), "-").first;
  if (!image.exists(fmt::format("/lib/ld-musl-{}.so.1", processor))) return {};
  const std::string path = fmt::format("/etc/ld-musl-{}.path", processor);
  const std::string old =
      image.read_plain_file(path, kMaxPathFileSize).value_or("/lib:/usr/local/lib:/usr/lib");
  Strings searched = owned(words(old, ":\n"));
  for (const std::string& directory : directories) add_once(searched, directory);
  return replace_file(image, path, join(searched, "\n") + "\n");
}

// Some images configure a directory and never run ldconfig, since NVIDIA's hook runs it for them.
// Directories that are already in the cache are not read again, which keeps this hook fast.
// Returns whether it got through all of them.
bool add_unindexed_directories(const Host& image, CacheFile& cache) {
  const Clock::time_point deadline = Clock::now() + kTimeToIndex;
  std::set<std::pair<uint64_t, uint64_t>> indexed;
  const auto is_new = [&](const std::string& directory) {
    const Result<FileInfo> info = image.stat(directory);
    return info && indexed.emplace(info->file_system, info->inode).second;
  };
  for (const std::string& directory : directories_of(cache.entries)) {
    if (Clock::now() > deadline) return false;
    is_new(directory);
  }
  const LoaderConfig config = read_ld_so_conf(image);
  for (const std::string& directory : config.directories) {
    if (Clock::now() > deadline) return false;
    if (is_new(directory))
      add_as_last_resort(cache, link_and_index(image, directory).value_or(std::vector<CacheEntry>()));
  }
  return !config.is_cut;
}

// An image that is kept between starts still has the empty files on which an earlier driver was mounted.
void drop_earlier_driver(const Host& image, CacheFile& cache) {
  std::erase_if(cache.entries, [&](const CacheEntry& entry) {
    const bool is_drivers = contains(entry.name, "nvidia") ||
                            has({"libcuda", "libnvcuvid", "libnvoptix", "libGLX_indirect", "libcudadebugger"},
                                cut(entry.name, ".").first);
    return is_drivers && image.stat(entry.path).value_or(FileInfo()).size == 0;
  });
}

Result<void> write_cache(const Host& image, std::vector<CacheEntry> libraries, Strings& warnings) {
  // A damaged cache counts as empty, as it does for the loader.
  CacheFile cache =
      image.read_plain_file(kCachePath, kMaxCacheSize).and_then(parse_cache_file).value_or(CacheFile());
  if (!add_unindexed_directories(image, cache))
    warnings.emplace_back(
        "the image's /etc/ld.so.conf is too large, so some of its directories were not indexed");
  drop_earlier_driver(image, cache);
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

Result<std::vector<CacheEntry>> link_and_index(const Host& image, const std::string& directory) {
  DirectoryIndex index = index_directory(image, directory);
  return make_links(image, index.missing_links).map([&] { return std::move(index.entries); });
}

Result<void> choose_compat_directory(const Host& image, const std::string& directory) {
  return write_config(image, kCompatConfig, directory.empty() ? Strings() : Strings{directory});
}

Result<void> set_up_loader(const Host& image, std::vector<CacheEntry> libraries, Strings& warnings) {
  const Strings directories = directories_of(libraries);
  const std::string compat(trim(image.read_plain_file(kCompatConfig, kMaxPathFileSize).value_or("")));
  if (compat.starts_with('/')) {
    const Result<std::vector<CacheEntry>> newer = link_and_index(image, compat);
    if (!newer) return fail(newer.error());
    libraries.insert(libraries.begin(), newer->begin(), newer->end());
  }
  return write_cache(image, std::move(libraries), warnings)
      .and_then([&] { return configure_ldconfig(image, directories); })
      .and_then([&] { return configure_musl(image, directories); });
}

}  // namespace gpunode
