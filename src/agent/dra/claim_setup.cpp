#include "agent/dra/claim_setup.h"

#include "agent/device_plugin/plugin_names.h"
#include "agent/dra/claim_plan.h"
#include "base/documents.h"
#include "base/format.h"
#include "base/log.h"
#include "base/path.h"
#include "host/write.h"
#include "mig/instances.h"
#include "mps/daemons.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeToScanInstance{20};
// As with NVIDIA's driver, and CUDA's own default.
constexpr const char* kClaimPipeDirectory = "/tmp/nvidia-mps";

// An agent that only watches writes no spec, but its earlier one still serves the claims that are left.
std::string gpu_spec_path_of(const DraNode& node) {
  return node.spec_path.empty() ? fmt::format("/var/run/cdi/{}-gpu.json", kPluginVendor) : node.spec_path;
}

std::string claim_spec_path(const PreparedClaim& claim, const DraNode& node) {
  return fmt::format("{}/{}_{}.json", parent_of(gpu_spec_path_of(node)), replace_all(kClaimCdiKind, "/", "-"),
                     claim.uid);
}

// By the daemon's name.
std::map<std::string, MpsRequest> mps_requests_of(const PreparedClaim& claim) {
  std::map<std::string, MpsRequest> requests;
  for (const ClaimedDevice& device : claim.devices) {
    if (!device.mps) continue;
    MpsRequest& request = requests[device.mps->daemon];
    request.owner = MpsOwner::claim;
    request.thread_percent = device.mps->thread_percentage;
    request.devices.push_back({.uuid = device.uuid,
                               .address = device.uuid == device.gpu_uuid ? device.address : "",
                               .memory_mib = device.mps->memory_mib});
  }
  return requests;
}

Tree mps_cdi_device(const std::string& daemon) {
  const MpsContainerEdits client = mps_container_edits(daemon, kClaimPipeDirectory);
  Tree edits;
  for (const auto& [name, value] : client.variables) edits.at("env").push(fmt::format("{}={}", name, value));
  for (const auto& [inside, outside] : client.mounts) {
    edits.at("mounts").push(Tree::object({{"hostPath", outside},
                                          {"containerPath", inside},
                                          {"options", Strings{"rw", "nosuid", "nodev", "bind"}}}));
  }
  return Tree::object({{"name", daemon}, {"containerEdits", edits}});
}

}  // namespace

// It is done once a scan shows it, since only a scan writes the CDI spec and tells the other parts.
Result<void> ClaimSetup::change_instance(const DraDevice& device, const DraNode& node, bool is_wanted) {
  const auto earlier = unscanned_.find(device.name);
  const bool has_earlier = earlier != unscanned_.end();
  const bool is_repeated = has_earlier && earlier->second.is_wanted == is_wanted;
  if ((device.unit != nullptr) == is_wanted && (is_repeated || !has_earlier)) {
    unscanned_.erase(device.name);
    return {};
  }
  if (!is_repeated || Clock::now() >= earlier->second.overdue) {
    const MigAccess access{.root = context_->root, .session = node.session};
    const MigPlace place{.profile_id = device.place.value_or(InstancePlace()).profile_id,
                         .start = device.place.value_or(InstancePlace()).start};
    Result<void> changed = fail("the GPUs are released for a repair", EAGAIN);
    context_->lifecycle->use_devices([&] {
      const std::string& address = device.gpu->address;
      changed = is_wanted ? create_mig_instance(*context_->host, access, address, place)
                                .map([](const GpuInstance& /*made*/) {})
                          : destroy_mig_instance(*context_->host, access, address, place);
    });
    if (!changed) {
      return fail(fmt::format("cannot {} {}: {}", is_wanted ? "make" : "remove", device.name,
                              changed.error().message),
                  changed.error().code == EBUSY ? EAGAIN : changed.error().code);
    }
    log_line(fmt::format("{} the MIG instance {}", is_wanted ? "made" : "removed", device.name));
    unscanned_[device.name] = {.is_wanted = is_wanted, .overdue = Clock::now() + kTimeToScanInstance};
    context_->ask_for_scan();
  }
  return fail(fmt::format("no scan has shown the change to {} yet", device.name), EAGAIN);
}

// The agent notices a lost spec by itself, and writes it again.
Result<void> ClaimSetup::check_gpu_spec(const PreparedClaim& claim, const DraNode& node) const {
  const std::string spec = context_->host->read(gpu_spec_path_of(node), 4 * kMebibyte).value_or("");
  for (const ClaimedDevice& device : claim.devices) {
    if (!contains(spec, fmt::format("\"name\": \"{}\"", device.name)))
      return fail(fmt::format("the CDI spec lacks {}. In the mode watch the agent writes none; otherwise see "
                              "the node's GPUProblem condition",
                              device.name),
                  EAGAIN);
  }
  return {};
}

Result<void> ClaimSetup::start_mps(const PreparedClaim& claim, const DraNode& node) const {
  const Host& host = *context_->host;
  const std::map<std::string, MpsRequest> requests = mps_requests_of(claim);
  if (requests.empty()) return {};
  Tree spec = Tree::object({{"cdiVersion", "0.5.0"}, {"kind", kClaimCdiKind}});
  for (const auto& [daemon, request] : requests) {
    if (Result<void> asked = request_mps_daemon(host, daemon, request); !asked) return asked;
    spec.at("devices").push(mps_cdi_device(daemon));
  }
  const std::string path = claim_spec_path(claim, node);
  const std::string text = to_json(spec) + "\n";
  Result<void> done = host.read(path).value_or("") == text ? Result<void>() : replace_file(host, path, text);
  for (const auto& [daemon, request] : requests) {
    if (done) done = check_mps_daemon(host, daemon, request);
  }
  return done;
}

Result<void> ClaimSetup::make(const PreparedClaim& claim, const DraNode& node, const DraDevices& devices) {
  Result<void> made;
  for (const ClaimedDevice& claimed : claim.devices) {
    const DraDevice* device = find_device(devices, claimed.name);
    if (!claimed.is_made_on_demand || device == nullptr || !device->gpu->answered) continue;
    // All are begun at once, so that one scan shows them.
    Result<void> changed = change_instance(*device, node, true);
    if (!changed && changed.error().code != EAGAIN) return changed;
    if (!changed) made = changed;
  }
  return made.and_then([&] { return check_gpu_spec(claim, node); }).and_then([&] {
    return start_mps(claim, node);
  });
}

Result<void> ClaimSetup::remove(const PreparedClaim& claim, const DraNode& node, const DraDevices& devices) {
  const Host& host = *context_->host;
  for (const auto& [daemon, request] : mps_requests_of(claim)) {
    Result<void> withdrawn = remove_entry(host, claim_spec_path(claim, node)).and_then([&, name = daemon] {
      return withdraw_mps_request(host, name);
    });
    if (!withdrawn) return withdrawn;
  }
  Result<void> removed;
  for (const ClaimedDevice& claimed : claim.devices) {
    const DraDevice* device = find_device(devices, claimed.name);
    // A lost GPU must not keep its pod from ending. Its instances go with its reset.
    if (!claimed.is_made_on_demand || device == nullptr || !device->gpu->answered) continue;
    if (const Result<void> changed = change_instance(*device, node, false); !changed) removed = changed;
  }
  return removed;
}

}  // namespace gpunode
