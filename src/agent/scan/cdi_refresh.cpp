#include "agent/scan/cdi_refresh.h"

#include <algorithm>

#include "agent/device_plugin/plugin_config.h"
#include "agent/device_plugin/plugin_names.h"
#include "agent/dra/devices.h"
#include "agent/scan/injection_method.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"
#include "inject/extras.h"
#include "inject/spec.h"
#include "inject/spec_files.h"
#include "runtimes/gpu_route.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

NodeAccess access_of(const ScanRequest& request) {
  return access_for(request.root, request.driver_root, request.timeout.value_or(kSilenceOfAHang) / 4);
}

DevicePaths paths_of(const DeviceFiles& files) {
  DevicePaths paths;
  for (const DeviceFile& file : files) paths[file.path] = file.host_path;
  return paths;
}

void fill_device_files(const Inventory& inventory, Unit& unit) {
  const auto device = std::ranges::find(inventory.devices, unit.index, &GpuDevice::index);
  unit.problem = device != inventory.devices.end() ? device->problem : "the driver does not list it";
  if (device != inventory.devices.end()) unit.files = paths_of(device->files);
}

std::string spec_directory(const Snapshot& snapshot) {
  const Engine* engine = engine_for_pods(snapshot);
  const Strings directories =
      cdi_directories_or_default(engine != nullptr ? engine->config.cdi_folders : Strings());
  return has(directories, "/var/run/cdi") ? "/var/run/cdi" : directories.back();
}

// The kubelet keeps a claim's CDI names across a reboot, which can change the UUID behind a device's name. So
// claims use the names that the scheduler counts by.
void add_claim_names(Tree& spec, const std::vector<ScannedGpu>& gpus) {
  for (const DraDevice& device : existing_devices(gpus)) {
    const Tree::List& entries = spec["devices"].items();
    const auto found = std::ranges::find_if(
        entries, [&](const Tree& entry) { return entry["name"].text() == device.uuid(); });
    if (found != entries.end())
      spec.at("devices").push(
          Tree::object({{"name", device.name}, {"containerEdits", (*found)["containerEdits"]}}));
  }
}

class SpecWriter {
 public:
  SpecWriter(const Host& host, const ScanRequest& request, std::string directory, NodeScan& scan)
      : host_(&host), request_(&request), directory_(std::move(directory)), scan_(&scan) {}

  Result<void> write_gpu_spec(const Inventory& inventory) {
    const std::string hook = find_hook();
    scan_->stamps[hook] = stamp_of(*host_, hook);
    for (const DriverPart& part :
         inventory.parts) {  // no container starts while the spec names one that has gone
      if (part.is_socket) scan_->stamps[part.host_path] = stamp_of(*host_, part.host_path);
    }
    if (!host_->exists(hook))
      return fail(fmt::format(
          "the node has no {}, which the CDI spec's hook runs; install gpunode there, or give --hook-path",
          hook));
    // A spec needs a device. Where all are made on demand, there may be none yet.
    const auto has_profiles = [](const ScannedGpu& gpu) { return !gpu.mig_profiles.empty(); };
    const auto is_usable = [](const GpuDevice& device) { return !device.is_split && device.problem.empty(); };
    if (std::ranges::any_of(scan_->gpus, has_profiles) && std::ranges::none_of(inventory.devices, is_usable))
      return remove_entry(*host_, path_of(fmt::format("{}/gpu", kPluginVendor)));
    return gpu_spec(inventory, {.vendor = std::string(kPluginVendor), .edits = {.hook_path = hook}})
        .and_then([&](Tree spec) {
          if (request_->may_offer_claims || host_->exists(kPreparedClaimsPath))
            add_claim_names(spec, scan_->gpus);
          return save(spec).map([&] { scan_->gpu_spec_path = path_of(spec["kind"].text()); });
        });
  }

  // Like NVIDIA's plugin, this skips an extra device that the node lacks.
  Result<void> write_extra_spec(const std::string& mode, const Strings& names) {
    const Result<Spec> spec =
        generate_spec(access_of(*request_), {.mode = mode, .vendor = std::string(kPluginVendor)});
    if (!spec) return {};
    for (const std::string& name : names)
      scan_->extra_cdi_devices.push_back(fmt::format("{}={}", spec->document["kind"].text(), name));
    return save(spec->document);
  }

 private:
  [[nodiscard]] std::string find_hook() const {
    if (!request_->hook_path.empty()) return request_->hook_path;
    const std::string own = hook_path_on(*host_, request_->root);
    const std::string prepared = fmt::format("{}/gpunode", kPreparedDirectory);
    return !host_->exists(own) && host_->exists(prepared) ? prepared : own;
  }

  [[nodiscard]] std::string path_of(std::string_view kind) const {
    return fmt::format("{}/{}.json", directory_, replace_all(kind, "/", "-"));
  }

  Result<void> save(const Tree& spec) {
    const std::string path = path_of(spec["kind"].text());
    const std::string before = stamp_of(*host_, path);
    Result<void> saved = check_no_rival(*host_, path, spec).and_then([&] {
      return write_spec(request_->root, path, to_json(spec) + "\n");
    });
    scan_->stamps[path] = stamp_of(*host_, path);
    if (scan_->stamps[path] != before) scan_->changes_made.push_back("wrote " + path);
    return saved;
  }

  const Host* host_;
  const ScanRequest* request_;
  std::string directory_;
  NodeScan* scan_;
};

}  // namespace

void make_device_nodes(const ScanRequest& request, Strings& changes_made) {
  const NodeAccess node = access_of(request);
  for (const MissingDeviceNode& device :
       missing_device_nodes(node).value_or(std::vector<MissingDeviceNode>())) {
    if (create_device_node(node.root, device)) changes_made.push_back("created " + device.path);
  }
  for (const MissingCharLink& link : missing_char_links(node).value_or(std::vector<MissingCharLink>()))
    std::ignore = create_char_link(node.root, link);
}

Result<void> prepare_units(const Host& host, const Snapshot& snapshot, const ScanRequest& request,
                           NodeScan& scan) {
  NodeAccess node = access_of(request);
  node.known_driver = &snapshot.driver;
  const Result<Inventory> inventory = take_inventory(node);
  if (!inventory) return fail(inventory.error());
  scan.control_files = paths_of(inventory->control_files);
  for (ScannedGpu& gpu : scan.gpus) {
    fill_device_files(*inventory, gpu.whole);
    for (Unit& instance : gpu.instances) fill_device_files(*inventory, instance);
  }
  for (const std::string& channel : request.imex_channels) {
    const std::string path = std::string(kImexChannel) + channel;
    const DeviceFiles files = find_device_files(host, snapshot.driver_files->root, path);
    if (files.empty() && request.imex_required) return fail(path + " is missing, and imex.required is set");
    if (!files.empty()) scan.imex_channels.push_back(channel);
    scan.control_files.merge(paths_of(files));
  }
  if (!uses_cdi(scan.injection.strategies) && !host.exists(kPreparedClaimsPath)) return {};
  SpecWriter writer(host, request, spec_directory(snapshot), scan);
  Result<void> written = writer.write_gpu_spec(*inventory);
  if (written && !scan.imex_channels.empty()) written = writer.write_extra_spec("imex", scan.imex_channels);
  for (const std::string& mode : request.extras) {
    if (written) written = writer.write_extra_spec(mode, {"all"});
  }
  return written;
}

}  // namespace gpunode
