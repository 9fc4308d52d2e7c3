#include "inject/hook/image.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <map>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "host/elf.h"

namespace gpunode {
namespace {

constexpr size_t kMaxConfigSize = 64 * kMebibyte;
constexpr size_t kMaxLoaderConfigSize = 65536;
constexpr size_t kMaxLoaderConfigs = 256;
constexpr size_t kMaxConfiguredDirectories = 256;

Result<std::string> root_in_config(const std::string& path) {
  const Result<std::string> text = read_input(path, kMaxConfigSize);
  if (!text) return fail(text.error());
  const Result<Tree> config = parse_json(*text);
  if (!config) return fail(fmt::format("{}: {}", path, config.error().message));
  const std::string& root = (*config)["root"]["path"].text();
  if (root.empty()) return fail(path + ": it has no root.path");
  return root;
}

Result<std::string> find_root(const Tree& state, const std::string& config_path) {
  // crun says where the root is, which helps in a user namespace that cannot read the bundle.
  if (state["root"].text().starts_with('/')) return state["root"].text();
  const std::string& bundle = state["bundle"].text();
  if (!bundle.starts_with('/')) return fail("the container's state names no bundle by its absolute path");
  return root_in_config(config_path.empty() ? join_path(bundle, "config.json") : config_path)
      .map([&](const std::string& root) { return root.starts_with('/') ? root : join_path(bundle, root); });
}

// "" for anything but a library that this processor can load.
std::string soname_of(const Host& image, const std::string& path) {
  const Result<UniqueFd> file = open_image_file(image, path);
  if (!file) return {};
  const Result<Elf> elf = parse_elf([&](uint64_t at, size_t size) { return read_at(*file, at, size); });
  if (!elf || !elf->native || contains(elf->soname, "/")) return {};
  return elf->soname.empty() ? std::string(base_name(path)) : elf->soname;
}

void read_loader_config(const Host& image, const std::string& path, Strings& seen, Strings& directories) {
  if (has(seen, path) || seen.size() == kMaxLoaderConfigs) return;
  seen.push_back(path);
  const std::string text = read_image_file(image, path, kMaxLoaderConfigSize).value_or("");
  for (const std::string_view whole_line : lines(text)) {
    const std::string_view line = trim(cut(whole_line, "#").first);
    if (line.starts_with('/') && directories.size() < kMaxConfiguredDirectories)
      add_once(directories, clean_path(line));
    if (!line.starts_with("include ") && !line.starts_with("include\t")) continue;
    for (const std::string_view pattern : words(line.substr(std::string_view("include").size()))) {
      for (const std::string& included : image.glob(absolute_from(parent_of(path), pattern)))
        read_loader_config(image, included, seen, directories);
    }
  }
}

}  // namespace

Result<Host> open_container_root(std::string_view state, const std::string& config_path) {
  const Result<Tree> document = parse_json(state);
  if (!document) return fail("the container's state on standard input: " + document.error().message);
  const Result<std::string> path = find_root(*document, config_path);
  if (!path) return fail(path.error());
  Result<Host> root = Host::open(*path);
  if (!root) return root;
  const Result<FileInfo> inside = root->stat("/");
  const Result<FileInfo> outside = Host::open("/").and_then([](const Host& own) { return own.stat("/"); });
  if (!inside || !outside || inside->same_file(*outside))
    return fail(fmt::format("{}: the container's root is the machine's own", *path));
  return root;
}

Result<void> check_not_the_kernels(const UniqueFd& file, std::string_view path) {
  struct statfs info {};
  if (::fstatfs(file.get(), &info) != 0) return fail_errno(path);
  const int64_t type = info.f_type;
  if (type == PROC_SUPER_MAGIC || type == SYSFS_MAGIC || type == DEBUGFS_MAGIC || type == TRACEFS_MAGIC)
    return fail(fmt::format("{}: leads into the kernel's own files", path));
  return {};
}

Result<UniqueFd> open_image_file(const Host& image, std::string_view path) {
  // Host trusts a path that starts with /proc/ not to be a device.
  Result<UniqueFd> file = image.open_regular(join_path("/.", path));
  if (!file) return fail_errno(path, file.error().code);
  if (const Result<void> plain = check_not_the_kernels(*file, path); !plain) return fail(plain.error());
  return file;
}

Result<std::string> read_image_file(const Host& image, std::string_view path, size_t limit) {
  return open_image_file(image, path).and_then([&](const UniqueFd& file) {
    return read_all(file.get(), path, limit);
  });
}

DirectoryIndex index_directory(const Host& image, const std::string& directory) {
  std::map<std::string, std::string> newest_file;
  for (const std::string& name : image.list(directory).value_or(Strings())) {
    if ((!name.starts_with("lib") && !name.starts_with("ld-")) || !contains(name, ".so")) continue;
    std::string soname = soname_of(image, join_path(directory, name));
    if (soname.empty()) continue;
    // A link such as libcuda.so is listed under its own name, for programs that dlopen it.
    if (name.ends_with(".so") && soname.starts_with(name) && image.link_target(join_path(directory, name)))
      soname = name;
    std::string& newest = newest_file[soname];
    if (newest.empty() || compare_library_names(name, newest) > 0) newest = name;
  }
  DirectoryIndex index;
  for (const auto& [soname, file] : newest_file) {
    const std::string path = join_path(directory, soname);
    index.entries.push_back({.name = soname, .path = path});
    if (!image.exists(path)) index.missing_links.push_back({.path = path, .target = file});
  }
  return index;
}

Strings configured_directories(const Host& image) {
  Strings seen;
  Strings directories;
  read_loader_config(image, "/etc/ld.so.conf", seen, directories);
  return directories;
}

}  // namespace gpunode
