#include "host/loader.h"

#include <algorithm>

#include "base/clock.h"
#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr size_t kMaxDirectories = 4096;
constexpr size_t kMaxLoaderConfigSize = 65536;
constexpr size_t kMaxLoaderConfigs = 256;
constexpr size_t kMaxConfiguredDirectories = 256;

// The directories that are compiled into glibc, which differ between Debian and Red Hat.
Strings glibc_directories(const Host& root) {
  const std::string multiarch = fmt::format("/lib/{}", multiarch_triplet());
  const bool debian = root.exists(multiarch + "/libc.so.6") || root.exists("/usr" + multiarch + "/libc.so.6");
  if (debian) return {multiarch, "/usr" + multiarch, "/lib", "/usr/lib"};
  if (root.exists("/usr/lib64/libc.so.6") || root.exists("/lib64/libc.so.6")) return {"/lib64", "/usr/lib64"};
  return {multiarch, "/usr" + multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};
}

Strings musl_directories(const Host& root) {
  const std::string path = fmt::format("/etc/ld-musl-{}.path", cut(multiarch_triplet(), "-").first);
  return owned(words(root.read(path).value_or("/lib:/usr/local/lib:/usr/lib"), ":\n"));
}

// A list that has more entries than are searched, or that shorten() cut before it came here.
Failure list_is_too_long(std::string_view name) {
  return fail(fmt::format("{} is too long to be searched to its end", name), E2BIG);
}
bool was_shortened(const Strings& list) { return !list.empty() && list.back().ends_with("…"); }

// The files may be a hostile image's, so the work on them is bounded.
class LoaderConfigReader {
 public:
  explicit LoaderConfigReader(const Host& root) : root_(&root) {}

  LoaderConfig read() {
    read_file("/etc/ld.so.conf");
    return config_;
  }

 private:
  // False, and noted, once there are `most`.
  bool has_room(const Strings& list, size_t most) {
    config_.is_cut |= list.size() >= most || Clock::now() > deadline_;
    return !config_.is_cut;
  }

  void read_file(const std::string& path) {
    if (has(files_, path) || !has_room(files_, kMaxLoaderConfigs)) return;
    files_.push_back(path);
    const std::string text = root_->read_plain_file(path, kMaxLoaderConfigSize).value_or("");
    for (const std::string_view whole_line : lines(text)) {
      const std::string_view line = trim(cut(whole_line, "#").first);
      if (line.starts_with('/') && has_room(config_.directories, kMaxConfiguredDirectories))
        add_once(config_.directories, clean_path(line));
      if (!line.starts_with("include ") && !line.starts_with("include\t")) continue;
      for (const std::string_view pattern : words(line.substr(std::string_view("include").size())))
        include(absolute_from(parent_of(path), pattern));
    }
  }

  void include(const std::string& pattern) {
    if (has(patterns_, pattern) || !has_room(patterns_, kMaxLoaderConfigs)) return;
    patterns_.push_back(pattern);
    // With links that lead back, each wildcard in a directory's name multiplies the work.
    const auto has_wildcard = [](std::string_view part) {
      return part.find_first_of("*?[") != std::string_view::npos;
    };
    config_.is_cut |= std::ranges::count_if(words(pattern, "/"), has_wildcard) > 2;
    if (config_.is_cut) return;
    for (const std::string& path : root_->glob(pattern)) read_file(path);
  }

  const Host* root_;
  Clock::time_point deadline_ = Clock::now() + std::chrono::seconds(2);
  Strings files_, patterns_;
  LoaderConfig config_;
};

}  // namespace

LoaderConfig read_ld_so_conf(const Host& root) { return LoaderConfigReader(root).read(); }

std::string_view multiarch_triplet() {
#ifdef __aarch64__
  return "aarch64-linux-gnu";
#elif defined(__powerpc64__)
  return "powerpc64le-linux-gnu";
#else
  return "x86_64-linux-gnu";
#endif
}

Loader::Loader(const Host& root, const Environment& environment, std::string_view program,
               std::string_view working_directory)
    : root_(&root), working_directory_(working_directory) {
  const Elf elf = read_elf(root, program).value_or(Elf());
  const bool needs_origin =
      contains(elf.rpath + elf.runpath + value_or_empty(environment, "LD_LIBRARY_PATH"), "ORIGIN");
  const std::string origin = needs_origin ? parent_of(root.resolve(program).value_or("/")) : "";
  needed_ = elf.needed;
  musl_ = contains(elf.interpreter, "ld-musl");
  program_ = paths_of(elf, origin, {});
  library_path_ = expand(value_or_empty(environment, "LD_LIBRARY_PATH"), origin);
  default_directories_ = musl_ ? musl_directories(root) : glibc_directories(root);
  if (!musl_) cache_ = read_ld_cache(root);

  const std::string preloads =
      value_or_empty(environment, "LD_PRELOAD") + " " + root.read("/etc/ld.so.preload").value_or("");
  for (const std::string_view name : words(preloads, ": \t\n")) {
    if (contains(name, "/") && preloads_.size() <= kMaxDirectories)
      preloads_.push_back(absolute_from(working_directory_, name));
  }
}

// Keeps one entry more than is searched, which shows that there were more.
Strings Loader::expand(std::string_view list, std::string_view origin) const {
  Strings directories;
  if (list.empty()) return directories;
  const std::string entries = replace_all(list, ";", ":");
  for (const std::string_view entry : split(entries, ':')) {
    if (directories.size() > kMaxDirectories) break;
    const std::string directory = replace_all(replace_all(entry, "${ORIGIN}", origin), "$ORIGIN", origin);
    // An empty entry is the working directory.
    directories.push_back(directory.starts_with('/') ? directory : join_path(working_directory_, directory));
  }
  return directories;
}

SearchPaths Loader::paths_of(const Elf& elf, std::string_view origin, const SearchPaths& loaded_by) const {
  SearchPaths paths{.runpath = expand(elf.runpath, origin)};
  // musl searches either kind after LD_LIBRARY_PATH.
  if (elf.runpath.empty()) (musl_ ? paths.runpath : paths.rpath) = expand(elf.rpath, origin);
  for (const std::string& directory : loaded_by.rpath) {
    if (paths.rpath.size() <= kMaxDirectories) paths.rpath.push_back(directory);
  }
  return paths;
}

Result<LoadedLibrary> Loader::try_file(const std::string& path, std::string_view found_by) const {
  const Result<Elf> elf = read_elf(*root_, path);
  // The loader skips a library for another architecture and a link that loops. It stops at a damaged file.
  const bool is_skipped = elf ? !elf->native : elf.error().code == ELOOP || elf.error().code == ENAMETOOLONG;
  if (is_skipped) return fail_errno(path, ENOENT);
  if (!elf && elf.error().code != ENOEXEC) return fail(elf.error());
  return LoadedLibrary{.path = path,
                       .real_path = root_->resolve(path).value_or(path),
                       .found_by = std::string(found_by),
                       .damage = elf ? "" : std::string(cut(elf.error().message, ": ").second)};
}

Result<LoadedLibrary> Loader::find_preloaded(std::string_view soname) const {
  for (const std::string& path : preloads_) {
    if (const Result<Elf> elf = read_elf(*root_, path); elf && elf->soname == soname)
      return try_file(path, "LD_PRELOAD");
  }
  if (preloads_.size() > kMaxDirectories || was_shortened(preloads_)) return list_is_too_long("LD_PRELOAD");
  return fail_errno(soname, ENOENT);
}

Result<LoadedLibrary> Loader::search(const Strings& directories, std::string_view soname,
                                     std::string_view found_by) const {
  for (size_t at = 0; at < std::min(directories.size(), kMaxDirectories); ++at) {
    Result<LoadedLibrary> library = try_file(join_path(directories[at], soname), found_by);
    if (library || !library.error().is_absence()) return library;
  }
  if (directories.size() > kMaxDirectories || was_shortened(directories)) return list_is_too_long(found_by);
  return fail_errno(soname, ENOENT);
}

Result<LoadedLibrary> Loader::find(std::string_view soname, const SearchPaths& paths) const {
  Result<LoadedLibrary> library = find_preloaded(soname);
  const auto keep_looking = [&] { return !library && library.error().is_absence(); };
  if (keep_looking() && paths.runpath.empty()) library = search(paths.rpath, soname, "RPATH");
  if (keep_looking()) library = search(library_path_, soname, "LD_LIBRARY_PATH");
  if (keep_looking()) library = search(paths.runpath, soname, "RUNPATH");
  if (!keep_looking()) return library;
  if (!cache_) return fail(cache_.error());
  for (const CachedLibrary& cached : *cache_) {
    if (keep_looking() && cached.soname == soname) library = try_file(cached.path, "ld.so.cache");
  }
  return keep_looking() ? search(default_directories_, soname, "default directories") : library;
}

}  // namespace gpunode
