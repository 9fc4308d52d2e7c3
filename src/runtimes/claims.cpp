#include "runtimes/claims.h"

#include <algorithm>
#include <array>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "host/device_nodes.h"
#include "runtimes/cdi_schema.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

constexpr std::string_view kClaimsOfKubelet = "dra_manager_state";
constexpr size_t kLargestClaimFile = 16 * kMebibyte;

// The kubelet knows a device only by its name in the ResourceSlice. The driver's own files say which it is.
class ClaimResolver {
 public:
  ClaimResolver(const Host& host, const std::string& kubelet_root)
      : host_(&host),
        own_(read_prepared_claims(host).value_or(PreparedClaims())),
        nvidias_(host.read(fmt::format("{}/plugins/{}/checkpoint.json", kubelet_root, kDraDriver),
                           kLargestClaimFile)
                     .and_then(parse_json)
                     .value_or(Tree())) {}

  // False for a device that is no GPU of this kernel's driver, such as one for a virtual machine.
  bool resolve(const std::string& claim_uid, Allocation& allocation) {
    std::string id = gpu_of_dra_device(allocation.claim_device);
    if (id.empty()) return false;
    allocation.gpu_node = "/dev/" + id;
    if (const ClaimedDevice* own = find_own(claim_uid, allocation.claim_device)) {
      allocation.is_for_admin = own->has_admin_access;
      if (!own->uuid.empty()) id = own->uuid;
    } else {
      allocation.is_for_admin = has_admin_access(claim_uid, allocation.claim_device);
      if (std::string in_spec = id_in_spec(claim_uid, allocation); !in_spec.empty()) {
        id = std::move(in_spec);
        allocation.gpu_node = fmt::format("/dev/{}", cut(id, "/").first);
      }
    }
    if (!allocation.is_for_admin) allocation.devices = {id};
    return true;
  }

 private:
  [[nodiscard]] const ClaimedDevice* find_own(const std::string& claim_uid, const std::string& name) const {
    const auto claim = std::ranges::find(own_, claim_uid, &PreparedClaim::uid);
    if (claim == own_.end()) return nullptr;
    const auto device = std::ranges::find(claim->devices, name, &ClaimedDevice::name);
    return device != claim->devices.end() ? &*device : nullptr;
  }

  [[nodiscard]] bool has_admin_access(const std::string& claim_uid, const std::string& name) const {
    const Tree& status = nvidias_["v2"]["preparedClaims"][claim_uid]["status"];
    return std::ranges::any_of(status["allocation"]["devices"]["results"].items(), [&](const Tree& result) {
      return result["device"].text() == name && result["adminAccess"].boolean() == true;
    });
  }

  // "gi3" for the node of the capability "gpu0/gi3/access"; "" for any other node.
  std::string instance_of_node(std::string_view path) {
    const std::string_view minor = cut(path, "/dev/nvidia-caps/nvidia-cap").second;
    if (minor.empty()) return {};
    if (!mig_minors_) mig_minors_ = host_->read("/proc/driver/nvidia-caps/mig-minors").value_or("");
    for (const std::string_view line : lines(*mig_minors_)) {
      const auto [capability, number] = cut(line, " ");
      if (number == minor) return std::string(cut(cut(capability, "/").second, "/").first);
    }
    return {};
  }

  // NVIDIA's driver writes a spec for each claim. Only that names a MIG instance, or a GPU whose minor
  // number is not the one in its name.
  std::string id_in_spec(const std::string& claim_uid, const Allocation& allocation) {
    const std::string path = fmt::format("/var/run/cdi/k8s.{}-claim_{}.yaml", kDraDriver, claim_uid);
    if (std::exchange(spec_path_, path) != path) {
      const Result<std::string> text = host_->read_plain_file(path, kLargestClaimFile);
      spec_ = text ? parse_cdi_spec(*text, path).value_or(Tree()) : Tree();
    }
    std::string gpu;
    std::string instance;
    for (const Tree& device : spec_["devices"].items()) {
      if (!has(allocation.cdi_devices, spec_["kind"].text() + "=" + cdi_text(device["name"]))) continue;
      for (const Tree& node : device["containerEdits"]["deviceNodes"].items()) {
        const std::string& node_path = node["path"].text();
        if (DeviceNode{.path = node_path}.is_gpu()) gpu = base_name(node_path);
        if (instance.empty()) instance = instance_of_node(node_path);
      }
    }
    return gpu.empty() || instance.empty() ? gpu : gpu + "/" + instance;
  }

  const Host* host_;
  PreparedClaims own_;
  Tree nvidias_, spec_;
  std::string spec_path_;
  std::optional<std::string> mig_minors_;
};

std::vector<Allocation> devices_of_claim(const Tree& claim, ClaimResolver& resolver) {
  const Allocation unprepared{.delivery = Delivery::cdi,
                              .claim = claim["Namespace"].text() + "/" + claim["ClaimName"].text()};
  const Tree::List& devices = claim["DriverState"][kDraDriver]["Devices"].items();
  if (devices.empty()) return {unprepared};
  std::vector<Allocation> allocations;
  for (const Tree& device : devices) {
    Allocation one = unprepared;
    one.claim_device = device["DeviceName"].text();
    one.cdi_devices = device["CDIDeviceIDs"].texts();
    // The kubelet lists a device again each time that it has the claim prepared.
    if (std::ranges::count(allocations, one.claim_device, &Allocation::claim_device) == 0 &&
        resolver.resolve(claim["ClaimUID"].text(), one))
      allocations.push_back(std::move(one));
  }
  return allocations;
}

}  // namespace

Result<std::vector<Allocation>> read_claims_of_kubelet(const Host& host, const std::string& kubelet_root) {
  const std::string path = join_path(kubelet_root, kClaimsOfKubelet);
  const Result<std::string> text = host.read(path, kLargestClaimFile);
  if (!text) return fail(text.error());
  // The record is JSON inside a string. The alpha releases of DRA had other forms, which hold no such claim.
  const Result<Tree> record = parse_json(*text).and_then([](const Tree& document) {
    return document["Data"].is_text() ? parse_json(document["Data"].text()) : Result<Tree>(Tree());
  });
  if (!record) return fail(fmt::format("{}: {}", path, record.error().message));
  std::vector<Allocation> allocations;
  std::optional<ClaimResolver> resolver;
  for (const Tree& claim : (*record)["ClaimInfoStateList"].items()) {
    if (claim["DriverState"].find(kDraDriver) == nullptr) continue;
    if (!resolver) resolver.emplace(host, kubelet_root);
    for (Allocation& allocation : devices_of_claim(claim, *resolver)) {
      for (const auto& [pod_uid, nothing] : claim["PodUIDs"].members()) {
        allocation.pod_uid = pod_uid;
        if (allocation.awaits_driver())
          allocation.waits_since =
              host.stat(fmt::format("{}/pods/{}", kubelet_root, pod_uid)).value_or(FileInfo()).modified;
        allocations.push_back(allocation);
      }
    }
  }
  return allocations;
}

std::string find_kubelet_root(const Host& host, const Services* services) {
  constexpr std::array kUsualRoots = {"/var/lib/kubelet", "/var/lib/k0s/kubelet",
                                      "/var/snap/microk8s/common/var/lib/kubelet"};
  const auto named_by = [&](const Services& running) {
    const Process* kubelet = find_kubelet(running);
    return kubelet != nullptr && !kubelet->inner_pid
               ? option_value(read_arguments(host, kubelet->pid), {"--root-dir"})
               : "";
  };
  std::string root = services != nullptr ? named_by(*services) : "";
  for (const char* usual : kUsualRoots) {
    if (root.empty() && host.exists(join_path(usual, kClaimsOfKubelet))) root = usual;
  }
  if (root.empty() && services == nullptr &&
      (host.exists(kPreparedClaimsPath) || !host.glob("/var/run/cdi/*nvidia.com-claim_*").empty()))
    root = named_by(find_services(host).value_or(Services()));
  return root.empty() ? kUsualRoots.front() : root;
}

std::string gpu_of_dra_device(std::string_view name) {
  const std::string_view minor = name.starts_with("gpu-") ? cut(name.substr(4), "-mig-").first : "";
  return to_unsigned(minor) ? fmt::format("nvidia{}", minor) : "";
}

bool has_claimed_gpu(const Container& container, const Allocation& claimed) {
  return has(container.granted_gpu_nodes, claimed.gpu_node);
}

}  // namespace gpunode
