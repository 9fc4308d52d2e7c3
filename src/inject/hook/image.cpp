#include "inject/hook/image.h"

#include <map>

#include "base/format.h"
#include "base/path.h"
#include "host/elf.h"
#include "inject/oci_config.h"

namespace gpunode {
namespace {

// In one directory. A whole desktop has a fifth of that.
constexpr size_t kMostLibraries = 20'000;

Result<std::string> root_in_config(const std::string& path) {
  const Result<Tree> config = read_oci_config(path);
  if (!config) return fail(config.error());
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
  const Result<UniqueFd> file = image.open_plain_file(path);
  if (!file) return {};
  const Result<Elf> elf = parse_elf([&](uint64_t at, size_t size) { return read_at(*file, at, size); });
  if (!elf || !elf->native || contains(elf->soname, "/")) return {};
  return elf->soname.empty() ? std::string(base_name(path)) : elf->soname;
}

}  // namespace

Result<Host> open_container_root(const Tree& state, const std::string& config_path) {
  const Result<std::string> path = find_root(state, config_path);
  return path.and_then(open_image);
}

Result<Host> open_image(const std::string& path) {
  Result<Host> root = Host::open(path);
  if (!root) return root;
  const Result<FileInfo> inside = root->stat("/");
  const Result<FileInfo> outside = Host::open("/").and_then([](const Host& own) { return own.stat("/"); });
  if (!inside || !outside || inside->same_file(*outside))
    return fail(fmt::format("{}: the container's root is the machine's own", path));
  return root;
}

DirectoryIndex index_directory(const Host& image, const std::string& directory) {
  std::map<std::string, std::string> newest_file;
  size_t read = 0;
  for (const std::string& name : image.list(directory).value_or(Strings())) {
    if ((!name.starts_with("lib") && !name.starts_with("ld-")) || !contains(name, ".so")) continue;
    if (++read > kMostLibraries) return {};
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

}  // namespace gpunode
