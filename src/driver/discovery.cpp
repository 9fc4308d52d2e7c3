#include "driver/discovery.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/elf.h"
#include "host/ld_cache.h"
#include "host/loader.h"
#include "host/pci.h"

namespace gpunode {
namespace {

struct KnownRoot {
  std::string_view path;
  DriverLayout layout;
};
constexpr std::array kRoots = {
    KnownRoot{"/", DriverLayout::packages},
    KnownRoot{kOperatorRoot, DriverLayout::gpu_operator},
    KnownRoot{"/home/kubernetes/bin/nvidia", DriverLayout::gke},
    KnownRoot{"/var/lib/nvidia", DriverLayout::gke},    // Container-Optimized OS outside GKE
    KnownRoot{"/usr/local/nvidia", DriverLayout::gke},  // as GKE's pods see it
};

Strings library_directories() {
  const std::string multiarch = fmt::format("/usr/lib/{}", multiarch_triplet());
  return {multiarch,
          multiarch + "/nvidia/current",
          multiarch + "/nvidia/*",
          "/usr/lib64",
          "/usr/lib64/nvidia",
          "/usr/lib",
          "/lib64",
          fmt::format("/lib/{}", multiarch_triplet()),
          "/lib",
          "/usr/local/lib",
          "/usr/local/glibc/usr/lib",
          "/usr/local/glibc/lib",
          "/usr/lib/nvidia/tesla",
          "/run/opengl-driver/lib",
          "/usr/lib/wsl/lib"};
}

// The CUDA toolkit's stub and forward-compatibility libraries have the driver's names, but are not the
// driver.
bool is_stub_or_compat(std::string_view path) {
  return contains(path, "/stubs/") || contains(path, "/compat/") || contains(path, "/cuda-compat/");
}

class RootSearch {
 public:
  RootSearch(const Host& root, std::string_view path, DriverFiles& files)
      : root_(&root), path_(path), files_(&files) {
    // Apptainer binds the node's driver here, and puts it ahead of the image's through LD_LIBRARY_PATH.
    directories_ = root.glob("/.singularity.d/libs");
    const Result<LdCache> cache = read_ld_cache(root);
    if (!cache) files.problems.push_back(on_node(cache.error().message));
    for (const CachedLibrary& library : cache.value_or(LdCache())) {
      if (library.soname == kNvmlSoname || library.soname == kCudaSoname)
        add_once(directories_, parent_of(library.path));
    }
    for (const std::string& pattern : library_directories()) {
      for (std::string& directory : root.glob(pattern)) add_once(directories_, std::move(directory));
    }
    if (path != "/") add_once(directories_, "/");  // a driver root may be the libraries' own directory
    if (root.exists("/etc/ld.so.cache")) files.searched.push_back(on_node("/etc/ld.so.cache"));
    for (const std::string& directory : directories_)
      files.searched.push_back(clean_path(on_node(directory)));
    if (directories_.empty()) files.searched.emplace_back(path);
  }

  // Returns the file that the soname resolves to, as the dynamic loader would. If no directory has the
  // soname, returns the file of the wanted version, or else the newest.
  std::string find(std::string_view soname, const std::string& wanted) {
    for (const std::string& directory : directories_) {
      if (std::string real = usable(join_path(directory, soname)); !real.empty()) return real;
    }
    std::string best;
    for (const std::string& directory : directories_) {
      for (const std::string& path :
           root_->glob(join_path(directory, soname.substr(0, soname.size() - 1)) + "*.*")) {
        const std::string version = version_in_file_name(path);
        if (version.empty() || usable(path).empty()) continue;
        if (version == wanted) return path;
        if (Version(version) > Version(version_in_file_name(best))) best = path;
      }
    }
    return best;
  }

  // If the soname is a copy and not a link, its name has no version. A versioned file of the same size in the
  // same directory then gives it.
  [[nodiscard]] std::string version_of(const std::string& path) const {
    if (std::string version = version_in_file_name(path); !version.empty() || path.empty()) return version;
    const uint64_t size = root_->stat(path).value_or(FileInfo()).size;
    Strings same_size = root_->glob(std::string(cut(path, ".so").first) + ".so.*.*");
    std::erase_if(same_size, [&](const std::string& other) {
      return root_->stat(other).value_or(FileInfo()).size != size;
    });
    return same_size.size() == 1 ? version_in_file_name(same_size.front()) : "";
  }

  [[nodiscard]] Strings libraries_of(const std::string& version, const Strings& beside) const {
    Strings directories;
    for (const std::string& path : beside) {
      if (!path.empty()) add_once(directories, parent_of(path));
    }
    // Debian splits one driver between this directory and nvidia/current below it.
    add_once(directories, fmt::format("/usr/lib/{}", multiarch_triplet()));
    Strings names;
    for (const std::string& directory : directories) {
      for (std::string& name : root_->list(directory).value_or(Strings())) {
        if (name.ends_with(".so." + version)) add_once(names, std::move(name));
      }
    }
    return names;
  }

  // Windows's libraries have no driver version in their names.
  [[nodiscard]] std::string find_versioned_library() const {
    for (const std::string& directory : directories_) {
      for (const char* pattern : {"libcuda.so.???.*", "libnvidia-ml.so.???.*"}) {
        for (const std::string& path : root_->glob(join_path(directory, pattern))) {
          if (!is_stub_or_compat(path) && !path.starts_with("/usr/lib/wsl/")) return path;
        }
      }
    }
    return {};
  }

  [[nodiscard]] std::string on_node(const std::string& path) const {
    return path.empty() ? "" : join_path(path_, path);
  }

 private:
  std::string usable(const std::string& path) {
    const Result<Elf> elf = read_elf(*root_, path);
    if (!elf && !elf.error().is_absence()) {
      add_once(files_->problems, on_node(elf.error().message));
      files_->denied |= elf.error().is_denial();
    }
    if (!elf || !elf->native) return {};
    const std::string real = root_->resolve(path).value_or(path);
    return is_stub_or_compat(real) ? "" : real;
  }

  const Host* root_;
  std::string_view path_;
  DriverFiles* files_;
  Strings directories_;
};

DriverLayout layout_of(const Host& host, const KnownRoot& root, const std::string& library) {
  if (root.path != "/") return root.layout;
  if (library.starts_with("/usr/lib/wsl/")) return DriverLayout::wsl;
  if (library.starts_with("/nix/store/")) return DriverLayout::nixos;
  if (contains(lower(host.value("/etc/os-release")), "talos")) return DriverLayout::talos;
  if (host.exists("/usr/bin/nvidia-uninstall") || host.exists("/var/lib/nvidia/log"))
    return DriverLayout::runfile;
  return root.layout;
}

DriverFiles search_root(const Host& host, const KnownRoot& known, const std::string& module_version) {
  DriverFiles files;
  const Result<Host> root = host.enter(known.path);
  if (!root) {
    files.searched.emplace_back(known.path);
    if (!root.error().is_absence()) files.problems.push_back(root.error().message);
    files.denied = root.error().is_denial();
    return files;
  }
  RootSearch search(*root, known.path, files);
  const std::string nvml = search.find(kNvmlSoname, module_version);
  const std::string cuda = search.find(kCudaSoname, module_version);
  files.nvml = search.on_node(nvml);
  files.cuda = search.on_node(cuda);
  if (!files.found()) return files;
  files.root = known.path;
  files.layout = layout_of(host, known, nvml.empty() ? cuda : nvml);
  if (known.path == "/" && host.exists("/usr/lib/wsl")) files.linux_library = search.find_versioned_library();
  files.nvml_version = search.version_of(nvml);
  files.cuda_version = search.version_of(cuda);
  if (!files.version().empty()) files.libraries = search.libraries_of(files.version(), {nvml, cuda});
  if (known.path != "/") files.nodes = read_device_nodes(*root).value_or(DeviceNodes());
  return files;
}

int match_score(const DriverFiles& files, const std::string& module_version) {
  if (!files.found()) return 0;
  const bool has_both = !files.nvml.empty() && !files.cuda.empty();
  const bool matches_module =
      module_version.empty() || files.version().empty() || files.version() == module_version;
  return 1 + (has_both ? 1 : 0) + (matches_module ? 2 : 0);
}

}  // namespace

std::string version_in_file_name(std::string_view path) {
  const std::string_view suffix = cut(base_name(path), ".so.").second;
  return is_driver_version(suffix) ? std::string(suffix) : "";
}

DriverFiles find_driver(const Host& host, const std::string& module_version, const std::string& only_root) {
  if (!only_root.empty()) {
    const std::string path = clean_path(only_root);
    const auto* known = std::ranges::find(kRoots, path, &KnownRoot::path);
    DriverFiles files = search_root(
        host, known != kRoots.end() ? *known : KnownRoot{.path = path, .layout = DriverLayout::custom},
        module_version);
    if (files.found() && module_version.empty())
      files.needs_no_module =
          read_pci(host).map([](const PciBus& bus) { return bus.gpus.empty(); }).value_or(false);
    return files;
  }
  constexpr int kBestMatchScore = 4;
  DriverFiles best;
  DriverFiles everywhere;
  for (const KnownRoot& root : kRoots) {
    DriverFiles files = search_root(host, root, module_version);
    everywhere.searched.insert(everywhere.searched.end(), files.searched.begin(), files.searched.end());
    everywhere.problems.insert(everywhere.problems.end(), files.problems.begin(), files.problems.end());
    everywhere.denied |= files.denied;
    if (match_score(files, module_version) > match_score(best, module_version)) best = std::move(files);
    if (match_score(best, module_version) == kBestMatchScore) break;
  }
  best.searched = std::move(everywhere.searched);
  best.problems = std::move(everywhere.problems);
  best.denied = everywhere.denied;
  return best;
}

}  // namespace gpunode
