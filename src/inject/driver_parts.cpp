#include "inject/driver_parts.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/format.h"
#include "base/path.h"
#include "host/elf.h"
#include "host/loader.h"

namespace gpunode {
namespace {

struct Group {
  Capabilities serves;
  std::string_view names;
};

// Matched by prefix. A library that is not listed, such as a new one in a later driver, is always injected.
constexpr std::array kLibraries = {
    Group{kUtility, "libnvidia-ml. libnvidia-cfg. libnvidia-nscq."},
    Group{
        kCompute,
        "libcuda libnvidia-opencl. libnvidia-ptxjitcompiler. libnvidia-fatbinaryloader. libnvidia-compiler. "
        "libnvidia-nvvm libnvidia-pkcs11"},
    Group{kVideo, "libnvcuvid. libnvidia-encode. libnvidia-opticalflow. libvdpau_nvidia."},
    Group{kGraphics,
          "libEGL_ libGL libnvidia-egl libnvidia-gl libnvidia-tls. libnvidia-fbc. libnvidia-ifr. libnvoptix. "
          "libnvidia-rtcore. libnvidia-cbl. libnvidia-vulkan libnvidia-vksc libnvidia-wayland"},
    Group{kDisplay, "libnvidia-gtk"},
    Group{kNgx, "libnvidia-ngx."},
};
// The names of these do not end in the driver's version.
constexpr std::array kUnversionedLibraries = {"libnvidia-nvvm70.so.*", "libnvidia-egl-*.so.*.*"};

constexpr std::array kPrograms = {
    Group{kUtility, "nvidia-smi nvidia-debugdump nvidia-persistenced"},
    Group{kCompute, "nvidia-cuda-mps-control nvidia-cuda-mps-server nvidia-imex nvidia-imex-ctl"},
    Group{kDisplay, "nvidia-xconfig"},
};

// Graphics and OpenCL loaders find the driver through these.
struct ConfigGroup {
  Capabilities serves;
  std::string_view container_directory, patterns;
};
constexpr std::array kConfigs = {
    ConfigGroup{kGraphics, "/usr/share",
                "glvnd/egl_vendor.d/10_nvidia.json egl/egl_external_platform.d/*_nvidia_*.json "
                "nvidia/nvoptix.bin"},
    ConfigGroup{kGraphics, "/etc", "vulkan/icd.d/nvidia_*.json vulkan/implicit_layer.d/nvidia_layers.json"},
    ConfigGroup{kCompute, "/etc", "OpenCL/vendors/nvidia.icd"},
    ConfigGroup{kDisplay, "/usr/share",
                "X11/xorg.conf.d/10-nvidia.conf X11/xorg.conf.d/nvidia-drm-outputclass.conf"},
};

Capabilities library_serves(std::string_view name) {
  for (const Group& group : kLibraries) {
    const auto starts_name = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::any_of(words(group.names), starts_name)) return group.serves;
  }
  return kAllCapabilities;
}

class PartFinder {
 public:
  PartFinder(const Host& host, const Host& root, const DriverFiles& driver, std::string version)
      : host_(&host), root_(&root), driver_(&driver), version_(std::move(version)) {}

  DriverParts find(const std::string& kernel) {
    // These two come first, so that no other copy with the same name replaces them.
    add_library(inside_root(driver_->cuda));
    add_library(inside_root(driver_->nvml));
    const Strings directories = library_directories();
    for (const std::string& directory : directories) add_libraries_in(directory);
    add_xorg_modules(directories);
    add_programs();
    add_configs();
    add_firmware(kernel);
    add_sockets();
    std::ranges::sort(found_.parts, {}, &DriverPart::container_path);
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::string inside_root(const std::string& path) const {
    return clean_path(std::string_view(path).substr(driver_->root.size()));
  }

  // Debian splits one driver between the multiarch directory and nvidia/current below it.
  [[nodiscard]] Strings library_directories() const {
    Strings directories;
    for (const std::string& directory :
         {parent_of(inside_root(driver_->cuda)), parent_of(inside_root(driver_->nvml)),
          join_path("/usr/lib", multiarch_triplet()), std::string("/usr/lib64")}) {
      const Result<std::string> real = root_->resolve(directory);
      if (!real) continue;
      add_once(directories, *real);
      add_once(directories, join_path(*real, "vdpau"));
    }
    return directories;
  }

  // The directories that exist, without those that are links to an earlier one.
  [[nodiscard]] Strings distinct(const Strings& directories) const {
    Strings kept;
    std::set<std::pair<uint64_t, uint64_t>> seen;
    for (const std::string& directory : directories) {
      const Result<FileInfo> info = root_->stat(directory);
      if (info && seen.emplace(info->file_system, info->inode).second) kept.push_back(directory);
    }
    return kept;
  }

  // Adds a file of the driver root. Returns null if it is missing or its container path is already taken.
  DriverPart* add(const std::string& path, const std::string& container_path, Capabilities serves) {
    if (std::ranges::count(found_.parts, container_path, &DriverPart::container_path) > 0) return nullptr;
    if (!root_->stat(path).value_or(FileInfo()).is_regular()) return nullptr;
    // Resolved here, since the runtime would follow an absolute link from the node's root, not the driver's.
    return &found_.parts.emplace_back(
        DriverPart{.host_path = join_path(driver_->root, root_->resolve(path).value_or(path)),
                   .container_path = container_path,
                   .serves = serves});
  }

  void add_libraries_in(const std::string& directory) {
    const std::string suffix = ".so." + version_;
    for (const std::string& name : root_->list(directory).value_or(Strings())) {
      const auto is_named = [&](const char* pattern) { return matches_glob(pattern, name); };
      if (name.ends_with(suffix) ||
          (name.starts_with("libnvidia-") && std::ranges::any_of(kUnversionedLibraries, is_named)))
        add_library(join_path(directory, name));
    }
  }

  void add_library(const std::string& path) {
    const std::string name(base_name(path));
    if (has(library_names_, name)) return;
    const Result<Elf> elf = read_elf(*root_, path);
    if (!elf && !elf.error().is_absence())
      found_.warnings.push_back(join_path(driver_->root, elf.error().message) + "; it is left out");
    if (!elf || !elf->native) return;
    const std::string soname = elf->soname.empty() || contains(elf->soname, "/") ? name : elf->soname;
    if (std::ranges::count(found_.parts, soname, &DriverPart::soname) > 0) return;
    DriverPart* part = add(path, path, library_serves(name));
    if (part == nullptr) return;
    library_names_.push_back(name);
    part->soname = soname;
    part->aliases = aliases_of(path, soname);
  }

  // The other names by which programs and loaders ask for a library.
  [[nodiscard]] std::vector<Link> aliases_of(const std::string& path, const std::string& soname) const {
    const std::string directory = parent_of(path);
    const std::string bare = std::string(cut(soname, ".so").first) + ".so";
    std::vector<Link> links;
    const bool always =
        bare == "libcuda.so" || bare == "libnvidia-opticalflow.so" || bare == "libnvidia-vulkan-producer.so";
    if (bare != soname && (always || root_->exists(join_path(directory, bare))))
      links.push_back({.path = join_path(directory, bare), .target = soname});
    if (bare == "libGLX_nvidia.so")
      links.push_back({.path = join_path(directory, "libGLX_indirect.so.0"), .target = soname});
    if (bare == "libnvidia-allocator.so")
      links.push_back({.path = join_path(directory, "gbm/nvidia-drm_gbm.so"), .target = "../" + soname});
    return links;
  }

  void add_xorg_modules(const Strings& library_directories) {
    Strings directories = {"/usr/lib/xorg/modules/drivers", "/usr/lib/xorg/modules/extensions",
                           "/usr/lib64/xorg/modules/drivers", "/usr/lib64/xorg/modules/extensions"};
    for (const std::string& directory : library_directories)
      directories.push_back(join_path(directory, "nvidia/xorg"));
    const std::string glx = "libglxserver_nvidia.so." + version_;
    for (const std::string& directory : distinct(directories)) {
      add(join_path(directory, "nvidia_drv.so"), join_path(directory, "nvidia_drv.so"), kDisplay);
      if (DriverPart* part = add(join_path(directory, glx), join_path(directory, glx), kDisplay))
        part->aliases = {{.path = join_path(directory, "libglxserver_nvidia.so"), .target = glx}};
    }
  }

  // The parent of the library directory. NixOS and Talos keep the driver's bin and share there.
  [[nodiscard]] std::string prefix() const { return parent_of(parent_of(inside_root(driver_->nvml))); }

  void add_programs() {
    const Strings directories =
        distinct({join_path(prefix(), "bin"), "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin",
                  "/bin", "/sbin", "/run/current-system/sw/bin"});
    for (const Group& group : kPrograms) {
      for (const std::string_view name : words(group.names)) {
        for (const std::string& directory : directories)
          add(join_path(directory, name), join_path("/usr/bin", name), group.serves);
      }
    }
  }

  void add_configs() {
    // GKE keeps Vulkan's files at the top of its driver root.
    const Strings directories =
        distinct({"/etc", "/usr/local/share", "/usr/share", join_path(prefix(), "share"), "/"});
    for (const ConfigGroup& group : kConfigs) {
      for (const std::string_view pattern : words(group.patterns)) {
        const std::string place = parent_of(join_path(group.container_directory, pattern));
        for (const std::string& directory : directories) {
          for (const std::string& path : root_->glob(join_path(directory, pattern)))
            add(path, join_path(place, base_name(path)), group.serves);
        }
      }
    }
  }

  // In the order of the kernel's own search.
  void add_firmware(const std::string& kernel) {
    Strings directories = {"/lib/firmware/updates/" + kernel,
                           "/lib/firmware/updates",
                           "/lib/firmware/" + kernel,
                           "/lib/firmware",
                           "/usr/lib/firmware",
                           "/firmware",
                           join_path(prefix(), "lib/firmware")};
    if (const std::string custom = host_->value("/sys/module/firmware_class/parameters/path");
        !custom.empty())
      directories.insert(directories.begin(), is_under(custom, driver_->root) ? inside_root(custom) : custom);
    const std::string own = join_path("nvidia", version_);
    for (const std::string& directory : distinct(directories)) {
      for (const std::string& path : root_->glob(join_path(join_path(directory, own), "gsp*.bin")))
        add(path, join_path(join_path("/lib/firmware", own), base_name(path)), kAllCapabilities);
    }
  }

  // A daemon may run beside the driver's files or on the node itself.
  void add_sockets() {
    for (const std::string_view daemon : {"nvidia-persistenced", "nvidia-fabricmanager"}) {
      const std::string path = fmt::format("/run/{}/socket", daemon);
      if (!add_socket(*root_, driver_->root, path)) add_socket(*host_, "/", path);
    }
  }

  bool add_socket(const Host& root, std::string_view root_path, const std::string& path) {
    const Result<std::string> real = root.exists(path) ? root.resolve(path) : root.resolve("/var" + path);
    // The daemon's user owns the directory, and could point a link at any file of the node.
    if (!real || !real->ends_with(path) || root.stat(*real).value_or(FileInfo()).is_directory()) return false;
    found_.parts.push_back({.host_path = join_path(root_path, *real),
                            .container_path = path,
                            .serves = kCompute | kUtility,
                            .is_socket = true});
    return true;
  }

  const Host* host_;
  const Host* root_;
  const DriverFiles* driver_;
  std::string version_;
  Strings library_names_;
  DriverParts found_;
};

}  // namespace

DriverParts find_driver_parts(const Host& host, const DriverFiles& driver, const std::string& version,
                              const std::string& kernel) {
  const Result<Host> root = host.enter(driver.root);
  if (!root) return {.warnings = {root.error().message}};
  return PartFinder(host, *root, driver, version).find(kernel);
}

DriverParts find_wsl_parts(const Host& host) {
  const Strings stores = host.glob("/usr/lib/wsl/drivers/*/libcuda.so.1.1");
  if (stores.empty()) return {};
  // Windows keeps the directories of earlier drivers.
  const auto age = [&](const std::string& path) { return host.stat(path).value_or(FileInfo()).modified; };
  const std::string store = parent_of(std::ranges::max(stores, {}, age));
  Strings paths = host.glob("/usr/lib/wsl/lib/libdxcore.so");
  for (const char* pattern : {"*.so*", "*.bin", "*.dll", "nvidia-smi"}) {
    for (std::string& path : host.glob(join_path(store, pattern))) add_once(paths, std::move(path));
  }
  DriverParts found;
  for (const std::string& path : paths) {
    DriverPart& part = found.parts.emplace_back(DriverPart{.host_path = path, .container_path = path});
    if (contains(base_name(path), ".so")) part.soname = read_elf(host, path).value_or(Elf()).soname;
    if (path.ends_with("/nvidia-smi")) part.aliases = {{.path = "/usr/bin/nvidia-smi", .target = path}};
  }
  return found;
}

}  // namespace gpunode
