#include "inject/inventory.h"

#include <algorithm>
#include <future>

#include "base/format.h"
#include "base/path.h"
#include "driver/driver_job.h"
#include "driver/kernel_module.h"
#include "host/pci_address.h"
#include "host/system.h"
#include "inject/brands.h"
#include "inject/mig_minors.h"

namespace gpunode {
namespace {

constexpr std::string_view kCreateNodes = "`sudo gpunode cdi create-nodes` makes it";

Result<void> check_libraries(const DriverFiles& files, const std::string& module_version) {
  for (const auto& [soname, path, version] : {std::tuple(kCudaSoname, files.cuda, files.cuda_version),
                                              std::tuple(kNvmlSoname, files.nvml, files.nvml_version)}) {
    if (path.empty()) {
      return fail(fmt::format("no usable {} in {}{}{}", soname, join_some(files.searched, 6),
                              files.problems.empty() ? "" : "; ", join(files.problems, "; ")),
                  files.denied ? EACCES : ENOENT);
    }
    if (!version.empty() && !module_version.empty() && version != module_version)
      return fail(fmt::format("{} does not fit the loaded kernel module, {}", path, module_version));
  }
  return {};
}

Result<DriverState> ask_driver(const NodeAccess& node, const DriverFiles& files) {
  DriverState state = node.known_driver != nullptr
                          ? *node.known_driver
                          : query_driver(node.root, {.session = session_for(files)}, node.limits);
  if (!state.not_asked.empty()) return fail("NVML could not be asked: " + state.not_asked);
  if (state.fault) {
    return fail("the driver failed: " + describe(*state.fault), state.fault->is_silence() ? ETIMEDOUT : EIO);
  }
  // Leaving a GPU out of the spec only because it was slow would take it away from containers.
  for (const Gpu& gpu : state.gpus) {
    if (gpu.fault && gpu.fault->kind == FaultKind::unfinished && node.known_driver == nullptr)
      return fail(fmt::format("GPU {}: {}", gpu.index, describe(*gpu.fault)), ETIMEDOUT);
  }
  return state;
}

class DeviceFinder {
 public:
  DeviceFinder(const Host& host, const std::string& driver_root) : host_(&host), driver_root_(&driver_root) {}

  // False if nothing matches.
  bool add(DeviceFiles& files, std::string_view pattern, Capabilities serves = kAllCapabilities) const {
    DeviceFiles found = find_device_files(*host_, *driver_root_, pattern);
    for (DeviceFile& file : found) file.serves = serves;
    files.insert(files.end(), found.begin(), found.end());
    return !found.empty();
  }

  [[nodiscard]] GpuDevice whole(const Gpu& gpu) const {
    GpuDevice device{.index = std::to_string(gpu.index),
                     .uuid = gpu.uuid,
                     .is_split = gpu.mig_enabled.value_or(false),
                     .brand = gpu.brand,
                     .compute_capability = gpu.compute_capability,
                     .name = gpu.name,
                     .address = gpu.address,
                     .minor_number = gpu.minor_number};
    if (gpu.fault) {
      device.problem = describe(*gpu.fault);
    } else if (!gpu.minor_number) {
      device.problem = "NVML does not say which device node it has";
    } else {
      require(device, device_file_of(gpu.minor_number));
    }
    if (device.is_split || gpu.address.empty()) return device;
    const std::string drm = fmt::format("/sys/bus/pci/devices/{}/drm", gpu.address);
    for (const std::string& name : host_->list(drm).value_or(Strings()))
      add(device.files, "/dev/dri/" + name, kGraphics);
    return device;
  }

  [[nodiscard]] GpuDevice instance(GpuDevice device, const Gpu& gpu, const MigInstance& mig,
                                   const MigMinors& minors) const {
    device.index += fmt::format(":{}", mig.index);
    device.uuid = mig.uuid;
    device.is_split = false;
    device.address.clear();
    device.other_ids = {fmt::format("{}:{}", gpu.uuid, mig.index),
                        fmt::format("MIG-{}/{}/{}", gpu.uuid, mig.gpu_instance.value_or(0),
                                    mig.compute_instance.value_or(0))};
    const std::string of_gpu =
        fmt::format("gpu{}/gi{}", gpu.minor_number.value_or(0), mig.gpu_instance.value_or(UINT32_MAX));
    const std::string of_compute = fmt::format("{}/ci{}", of_gpu, mig.compute_instance.value_or(UINT32_MAX));
    for (const std::string& capability : {of_gpu + "/access", of_compute + "/access"}) {
      if (const auto minor = minors.find(capability); minor != minors.end()) {
        require(device, capability_node(minor->second));
      } else {
        device.problem = fmt::format("{} does not list {}", kMigMinorsPath, capability);
      }
    }
    return device;
  }

 private:
  void require(GpuDevice& device, const std::string& path) const {
    if (!add(device.files, path)) device.problem = fmt::format("{} is missing; {}", path, kCreateNodes);
  }

  const Host* host_;
  const std::string* driver_root_;
};

void add_gpus(const Host& host, const DeviceFinder& finder, const std::vector<Gpu>& gpus,
              Inventory& inventory) {
  const bool has_mig = std::ranges::any_of(gpus, [](const Gpu& gpu) { return !gpu.mig_instances->empty(); });
  const MigMinors minors = has_mig ? read_mig_minors(host) : MigMinors();
  for (const Gpu& gpu : gpus) {
    const GpuDevice whole = finder.whole(gpu);
    inventory.devices.push_back(whole);
    if (!whole.problem.empty()) continue;
    for (const MigInstance& mig : *gpu.mig_instances)
      inventory.devices.push_back(finder.instance(whole, gpu, mig, minors));
    if (whole.is_split && gpu.mig_instances->empty())
      inventory.warnings.push_back(fmt::format("GPU {} is in MIG mode, and lists no instance", gpu.index));
  }
  for (const GpuDevice& device : inventory.devices) {
    if (!device.problem.empty())
      inventory.warnings.push_back(fmt::format("GPU {} is left out: {}", device.index, device.problem));
  }
}

Result<DeviceFiles> find_control_files(const DeviceFinder& finder, const KernelModule& module,
                                       Capabilities wanted) {
  DeviceFiles files;
  finder.add(files, "/dev/nvidia-modeset", kGraphics);
  if (!finder.add(files, "/dev/nvidia-uvm", kCompute) && (wanted & kCompute) != 0) {
    return fail(fmt::format("/dev/nvidia-uvm is missing, and CUDA needs it; {}{}", kCreateNodes,
                            module.uvm_loaded ? "" : " after `sudo modprobe nvidia-uvm`"));
  }
  finder.add(files, "/dev/nvidia-uvm-tools", kCompute);
  if (!finder.add(files, "/dev/nvidiactl"))
    return fail(fmt::format("/dev/nvidiactl is missing; {}", kCreateNodes));
  return files;
}

// On WSL all GPUs share one device, so a container gets all of them or none.
Result<Inventory> take_wsl_inventory(const Host& host) {
  DriverParts found = find_wsl_parts(host);
  if (found.parts.empty()) return fail("no libcuda.so.1.1 in a directory of /usr/lib/wsl/drivers");
  const DeviceFiles files = find_device_files(host, "/", "/dev/dxg");
  if (files.empty()) return fail("/dev/dxg is missing");
  return Inventory{.devices = {{.files = files}}, .parts = std::move(found.parts)};
}

Result<Inventory> take_linux_inventory(const NodeAccess& node, const Host& host, const std::string& kernel,
                                       Capabilities wanted) {
  const KernelModule module = read_loaded_module(host);
  const DriverFiles files = find_driver(host, module.version, node.driver_root.value_or(""));
  if (!module.loaded && !files.needs_no_module) return fail("the nvidia kernel module is not loaded");
  if (const Result<void> fit = check_libraries(files, module.version); !fit) return fail(fit.error());
  const std::string version = module.version.empty() ? files.version() : module.version;
  // The files are searched for while the worker waits for the driver.
  std::future<DriverParts> parts = std::async(std::launch::async | std::launch::deferred, [&] {
    return find_driver_parts(host, files, version, kernel);
  });
  const Result<DriverState> driver = ask_driver(node, files);
  if (!driver) return fail(driver.error());
  // This comes after NVML has started, since NVML creates some of the device nodes.
  const DeviceFinder finder(host, files.root);
  Result<DeviceFiles> control = find_control_files(finder, module, wanted);
  if (!control) return fail(control.error());

  DriverParts found = parts.get();
  Inventory inventory{.driver_version = version,
                      .cuda_version = driver->cuda_version,
                      .takes_compat = std::ranges::none_of(driver->gpus, is_consumer_gpu),
                      .control_files = std::move(*control),
                      .parts = std::move(found.parts),
                      .warnings = std::move(found.warnings)};
  add_gpus(host, finder, driver->gpus, inventory);
  return inventory;
}

}  // namespace

bool GpuDevice::is_called(std::string_view id) const {
  const auto is_same = [&](const std::string& own) { return !own.empty() && lower(own) == lower(id); };
  const bool is_address =
      !address.empty() && id.size() <= address.size() + 4 && pci_address_in(id) == address;
  return index == id || is_same(uuid) || is_address || std::ranges::any_of(other_ids, is_same);
}

DeviceFiles find_device_files(const Host& host, const std::string& driver_root, std::string_view pattern) {
  DeviceFiles files;
  for (const std::string& root : {std::string("/"), driver_root}) {
    for (const std::string& path : host.glob(join_path(root, pattern))) {
      if (!host.stat(path).value_or(FileInfo()).is_character_device()) continue;
      // Engines do not follow a link to a device.
      files.push_back({.path = clean_path(std::string_view(path).substr(root.size())),
                       .host_path = host.link_target(path) ? host.resolve(path).value_or(path) : path});
    }
    if (!files.empty()) break;
  }
  return files;
}

Result<Inventory> take_inventory(const NodeAccess& node, Capabilities wanted) {
  const Result<Host> host = Host::open(node.root);
  if (!host) return fail(host.error());
  const System system = read_system(*host);
  if (system.foreign_root)
    return fail("the root belongs to another container, and its libraries are never loaded", EACCES);
  return system.wsl ? take_wsl_inventory(*host) : take_linux_inventory(node, *host, system.kernel, wanted);
}

}  // namespace gpunode
