#include "snapshot/container_view.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "driver/discovery.h"
#include "host/device_filter.h"
#include "runtimes/container.h"
#include "snapshot/job_network.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, 4> kWatched = {"libcuda.so.", "libnvidia-ml.so.",
                                                      "libnvidia-encode.so.", "libnvcuvid.so."};
// The rules ask only whether a library has a copy, so a limit for each library loses nothing.
constexpr std::ptrdiff_t kMaxCopiesOfOne = 16;

bool is_watched(std::string_view name) {
  return std::ranges::any_of(kWatched, [&](std::string_view start) { return name.starts_with(start); });
}

bool is_compat(std::string_view path) {
  return contains(path, "/compat/") || contains(path, "/cuda-compat/");
}

// Also compares contents, since people copy the stub out of its directory.
bool is_stub(const Host& root, const LoadedLibrary& library, std::string_view soname) {
  if (contains(library.real_path, "/stubs/")) return true;
  if (!version_in_file_name(library.real_path).empty()) return false;
  const std::string original =
      fmt::format("/usr/local/cuda/lib64/stubs/{}", soname.substr(0, soname.size() - 2));
  const Result<FileInfo> stub = root.stat(original);
  if (!stub || stub->size != root.stat(library.real_path).value_or(FileInfo()).size) return false;
  const Result<std::string> bytes = root.read(original);
  return bytes && *bytes == root.read(library.real_path).value_or("");
}

class Viewer {
 public:
  Viewer(const Host& host, const Host& root, int pid, const Environment& environment)
      : host_(&host),
        root_(&root),
        pid_(pid),
        program_(host.link_target(proc_path(pid, "exe")).value_or("")),
        loader_(root, environment, program_, host.link_target(proc_path(pid, "cwd")).value_or("/")),
        mounts_(read_mounts(host, pid).value_or(std::vector<Mount>())) {}

  void read_libraries(ContainerView& view) const {
    // If the process is using a GPU, its memory map is more reliable than our model of the loader.
    const Strings mapped = view.holds_gpu ? read_mapped_files(*host_, pid_) : Strings();
    view.cuda = pick(kCudaSoname, mapped);
    view.nvml = pick(kNvmlSoname, mapped);
    view.copies = find_copies();
    for (const std::string& name : root_->list("/usr/local/cuda/compat").value_or(Strings())) {
      if (name.starts_with("libcuda.so.") && !version_in_file_name(name).empty())
        view.compat_version = version_in_file_name(name);
    }
    const Strings& needed = loader_.needed();
    view.needs_video = has(needed, "libnvidia-encode.so.1") || has(needed, "libnvcuvid.so.1");
  }

  [[nodiscard]] std::string cuda_runtime(const Environment& environment) const {
    Version version(value_or_empty(environment, "CUDA_VERSION"));
    if (!version.known())
      version = Version(cut(base_name(root_->resolve("/usr/local/cuda").value_or("")), "cuda-").second);
    if (!version.known())
      version = Version(cut(value_or_empty(environment, "NVIDIA_REQUIRE_CUDA"), "cuda>=").second);
    for (const CachedLibrary& library : version.known() ? LdCache() : loader_.cache().value_or(LdCache())) {
      if (library.soname.starts_with("libcudart.so."))
        version = std::max(version,
                           Version(cut(base_name(root_->resolve(library.path).value_or("")), ".so.").second));
    }
    return version.known() ? fmt::format("{}.{}", version.first(), version.second()) : "";
  }

  [[nodiscard]] std::optional<uint64_t> shm_bytes() const {
    std::optional<uint64_t> bytes;
    for (const Mount& mount : mounts_) {
      if (mount.target != "/dev/shm") continue;
      const auto kibibytes = to_unsigned(cut(cut(mount.options, "size=").second, "k").first);
      bytes = kibibytes ? std::optional(*kibibytes * 1024) : std::nullopt;
    }
    return bytes;
  }

 private:
  [[nodiscard]] bool is_mounted(const std::string& path) const {
    return std::ranges::any_of(
        mounts_, [&](const Mount& mount) { return mount.target != "/" && is_under(path, mount.target); });
  }

  [[nodiscard]] Result<LibraryPick> pick(std::string_view soname, const Strings& mapped) const {
    Result<LibraryPick> picked = pick_driver_library(*root_, loader_, soname, mapped);
    if (picked) picked->mounted = is_mounted(picked->library.real_path);
    return picked;
  }

  void add_copy(const std::string& path, std::vector<DriverCopy>& copies) const {
    const std::string real = root_->resolve(path).value_or("");
    if (real.empty() || is_compat(real) || contains(real, "/stubs/")) return;
    const auto is_alike = [&](const DriverCopy& copy) {
      return base_name(copy.path).starts_with(cut(base_name(path), ".").first) ||
             !is_watched(base_name(copy.path));
    };
    if (std::ranges::count_if(copies, is_alike) >= kMaxCopiesOfOne) return;
    // An image committed from a GPU container keeps empty files where the mounts were.
    if (std::ranges::count(copies, real, &DriverCopy::path) > 0 ||
        root_->stat(real).value_or(FileInfo()).size == 0)
      return;
    copies.push_back({.path = real, .version = version_in_file_name(real), .mounted = is_mounted(real)});
  }

  [[nodiscard]] std::vector<DriverCopy> find_copies() const {
    std::vector<DriverCopy> copies;
    for (const Mount& mount : mounts_) {
      if (is_watched(base_name(mount.target))) add_copy(mount.target, copies);
    }
    // If libcuda is mounted as a single file, the mounts list all of the driver's files.
    if (std::ranges::any_of(
            copies, [](const DriverCopy& copy) { return base_name(copy.path).starts_with("libcuda"); }))
      return copies;
    for (const std::string& directory :
         Strings{fmt::format("/usr/lib/{}", multiarch_triplet()), "/usr/lib64", "/usr/lib",
                 "/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib"}) {
      for (const std::string& name : root_->list(directory).value_or(Strings())) {
        if (is_watched(name)) add_copy(join_path(directory, name), copies);
      }
    }
    return copies;
  }

  const Host* host_;
  const Host* root_;
  int pid_;
  std::string program_;
  Loader loader_;
  std::vector<Mount> mounts_;
};

}  // namespace

const DriverCopy* ContainerView::find_copy(std::string_view name) const {
  const DriverCopy* found = nullptr;
  for (const DriverCopy& copy : copies) {
    if (base_name(copy.path).starts_with(name) && (found == nullptr || (copy.mounted && !found->mounted)))
      found = &copy;
  }
  return found;
}

Result<LibraryPick> pick_driver_library(const Host& root, const Loader& loader, std::string_view soname,
                                        const Strings& mapped) {
  Result<LoadedLibrary> library = loader.find(soname);
  for (const std::string& entry : mapped) {
    const std::string path(cut(entry, " (deleted)").first);
    if (!base_name(path).starts_with(soname.substr(0, soname.size() - 1)) ||
        (library && library->real_path == path))
      continue;
    library = LoadedLibrary{.path = path, .real_path = path, .found_by = "its memory map"};
  }
  if (!library) return fail(library.error());
  return LibraryPick{.library = *library,
                     .version = version_in_file_name(library->real_path),
                     .stub = is_stub(root, *library, soname),
                     .compat = is_compat(library->real_path)};
}

std::vector<int> process_family(const Host& host, int pid) {
  constexpr size_t kMostDescendants = 1000;
  std::vector<int> family = {pid};
  for (size_t at = 0; at < family.size(); ++at) {
    for (const int child : children_of(host, family[at])) {
      if (family.size() > kMostDescendants) return family;
      family.push_back(child);
    }
  }
  return family;
}

int find_gpu_process(const Host& host, int pid) {
  const auto holds_gpu = [&](int one) { return holds_nvidia_device(host, one).value_or(false); };
  if (holds_gpu(pid)) return pid;
  const std::vector<int> family = process_family(host, pid);
  const auto found = std::find_if(family.begin() + 1, family.end(), holds_gpu);
  return found != family.end() ? *found : pid;
}

Result<ContainerView> view_process(const Host& host, int pid, Environment& environment, bool is_named) {
  const Result<Process> process = read_process(host, pid);
  if (!process) return fail(process.error());
  const Result<Host> root = host.root_of(pid);
  if (!root) return fail(root.error());
  const Result<Environment> own = read_environment(host, pid);
  if (!own && !own.error().is_absence()) return fail(own.error());
  // Programs that set their process title overwrite this memory, so it only adds to what the engine recorded.
  for (auto& [name, value] : keep_allowed(own.value_or(Environment()))) environment[name] = std::move(value);
  Result<DeviceNodes> nodes = read_device_nodes(*root);
  if (!nodes) return fail(nodes.error());

  ContainerView view{.process = *process,
                     .holds_gpu = holds_nvidia_device(host, pid).value_or(false),
                     .nodes = std::move(*nodes)};
  view.own_root = !root->stat("/").value_or(FileInfo()).same_file(host.stat("/").value_or(FileInfo()));
  // Stored values are shortened, and the loader needs them whole.
  Environment whole = own.value_or(Environment());
  whole.insert(environment.begin(), environment.end());
  const Viewer viewer(host, *root, pid, whole);
  viewer.read_libraries(view);
  view.cuda_runtime = viewer.cuda_runtime(environment);
  view.shm_bytes = viewer.shm_bytes();
  view.memlock_bytes = read_memlock_limit(host, pid).value_or(std::nullopt);
  view.has_rdma = root->exists("/dev/infiniband") && !root->glob("/dev/infiniband/uverbs*").empty();
  if (shows_network_use(whole) || (is_named && has_rdma_devices(host)))
    view.network = read_job_network(host, *root, whole, pid);
  view.selinux_label = trim(host.value(proc_path(pid, "attr/current")), std::string_view("\0\n", 2));
  if (!view.selinux_label.empty()) view.device_label = root->selinux_label("/dev/nvidiactl");
  view.denied_nodes =
      view.nodes.empty() ? Result<Strings>(Strings()) : find_denied_devices(host, pid, view.nodes);
  if (!still_runs(host, *process)) return fail("it ended while it was examined", ESRCH);
  return view;
}

}  // namespace gpunode
