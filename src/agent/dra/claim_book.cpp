#include "agent/dra/claim_book.h"

#include <algorithm>

#include "agent/dra/api_jobs.h"
#include "agent/dra/claim_plan.h"
#include "base/format.h"
#include "kube/pod_resources.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeToListPods{2};

bool have_same_devices(const PreparedClaim& one, const PreparedClaim& other) {
  return std::ranges::equal(one.devices, other.devices, {}, &ClaimedDevice::name, &ClaimedDevice::name);
}

Failure no_longer_offering() {
  return fail("the node no longer offers its GPUs to claims. Delete the pod, so that it is scheduled again");
}

// The GPU or instance behind a device plugin's id; "" if it is none. NVIDIA's plugin uses "UUID" and
// "UUID::3", HAMi "UUID-3", and GKE's "nvidia0" and "nvidia0/gi1".
std::string uuid_of_plugin_id(std::string_view id, const std::vector<ScannedGpu>& gpus) {
  for (const ScannedGpu& gpu : gpus) {
    const bool has_its_number =
        gpu.minor_number && cut(id, "/").first == fmt::format("nvidia{}", *gpu.minor_number);
    if (!gpu.whole.uuid.empty() && (has_its_number || contains(id, gpu.whole.uuid))) return gpu.whole.uuid;
  }
  return id.starts_with("GPU-") || id.starts_with("MIG-") ? std::string(cut(id, "::").first) : "";
}

std::string unset_time_slices(const PreparedClaims& claims) {
  Strings labels;
  for (const PreparedClaim& claim : claims) {
    for (const ClaimedDevice& device : claim.devices) {
      if (!device.time_slice.empty()) add_once(labels, claim.label());
    }
  }
  if (labels.empty()) return "";
  return "gpunode does not set timeSlicingConfig.interval, so these claims have the driver's default: " +
         join_some(labels);
}

}  // namespace

void load_claims(DraShared& shared) {
  const Result<PreparedClaims> claims = read_prepared_claims(*shared.context.host);
  shared.state.edit([&](DraState& state) {
    state.claims = claims.value_or(PreparedClaims());
    state.are_claims_known = claims.has_value();
  });
  shared.tell("claims-unreadable",
              claims
                  ? ""
                  : fmt::format("no GPU is offered, since it is not known which ones claims have ({}). Fix: "
                                "drain the node, and remove that file",
                                claims.error().message),
              true);
}

ClaimBook::Inventory ClaimBook::look() const {
  Inventory now = shared_->state.read(
      [](const DraState& state) { return Inventory{.node = state.node, .claims = state.claims}; });
  now.devices = possible_devices(now.node->gpus, made_on_demand(now.claims));
  return now;
}

Result<void> ClaimBook::record(const PreparedClaims& claims, bool has_new_devices) {
  PreparedClaims earlier;
  bool is_allowed = true;
  // In one step with the test of the mode, so that the device plugin never gets a GPU that is being claimed.
  shared_->state.edit([&](DraState& state) {
    is_allowed = !has_new_devices || (state.takes_claims && state.plugin_uuids);
    if (!is_allowed) return;
    earlier = state.claims;
    if (has_new_devices) state.claims = claims;
  });
  if (!is_allowed) return no_longer_offering();
  if (earlier == claims) return {};
  Result<void> written = write_prepared_claims(*context_->host, claims);
  bool is_offering = false;
  shared_->state.edit([&](DraState& state) {
    state.claims = written ? claims : earlier;
    is_offering = state.is_offering;
  });
  if (!is_offering) context_->ask_to_follow();
  return written;
}

void ClaimBook::look_for_plugin_pods() {
  const Clock::time_point start = Clock::now();
  const Result<std::vector<PodDevices>> pods =
      list_pod_resources(*context_->host, context_->pod_resources_socket, start + kTimeToListPods);
  const std::shared_ptr<const DraNode> node =
      shared_->state.read([](const DraState& state) { return state.node; });
  Strings uuids;
  Strings holders;
  for (const PodDevices& pod : pods.value_or(std::vector<PodDevices>())) {
    for (const std::string& id : pod.ids) {
      const std::string uuid = uuid_of_plugin_id(id, node->gpus);
      if (uuid.empty()) continue;
      add_once(uuids, uuid);
      add_once(holders, pod.pod_namespace + "/" + pod.pod_name);
    }
  }
  std::ranges::sort(uuids);
  std::ranges::sort(holders);
  bool is_known = false;
  shared_->state.edit([&](DraState& state) {
    if (pods && start >= state.settled) state.plugin_uuids = uuids;
    is_known = state.plugin_uuids.has_value();
  });
  if (!pods && is_known) return;
  shared_->tell(
      "gpu-handover-pending",
      !pods ? "claims get no GPU until the kubelet says which ones pods have: " + pods.error().message
      : uuids.empty()
          ? ""
          : fmt::format("claims get {} once these pods, which have them from a device plugin, have ended: {}",
                        count_of(uuids.size(), "more device"), join_some(holders)),
      false);
}

bool ClaimBook::is_given_up(const PreparedClaim& claim) const {
  const Result<Tree> found = fetch_claim(*context_, claim.claim_namespace, claim.name);
  if (!found) return found.error().is_absence();
  return (*found)["uid"].text() != claim.uid || !is_allocated_on((*found)["status"], context_->node_name);
}

// The kubelet notes a claim there before it prepares it, and until it has unprepared it.
bool ClaimBook::is_known_to_kubelet(const PreparedClaim& claim) const {
  const Result<std::string> text =
      context_->host->read(shared_->kubelet_root() + "/dra_manager_state", 4 * kMebibyte);
  return text ? contains(*text, claim.uid) : !text.error().is_absence();
}

Result<void> ClaimBook::check_no_holder(const DraDevice& device, const PreparedClaim& claim,
                                        const Inventory& now) {
  for (const PreparedClaim& other : now.claims) {
    const bool is_in_the_way = std::ranges::any_of(other.devices, [&](const ClaimedDevice& claimed) {
      const DraDevice* held = find_device(now.devices, claimed.name);
      return !claimed.has_admin_access && held != nullptr && held->overlaps(device);
    });
    if (other.uid == claim.uid || !is_in_the_way) continue;
    if (!is_given_up(other))
      return fail(fmt::format("{} is in use by the claim {}", device.name, other.label()));
    // The containers of a pod that was deleted by force run on until the kubelet has stopped them.
    if (!is_known_to_kubelet(other) && unprepare(other.uid)) continue;
    return fail(
        fmt::format("{} is still in use by the claim {}, whose pod is ending", device.name, other.label()),
        EAGAIN);
  }
  return {};
}

Result<void> ClaimBook::check_free(const PreparedClaim& claim, const Inventory& now) {
  if (!shared_->state.read([](const DraState& state) { return state.takes_claims; }))
    return no_longer_offering();
  const std::optional<Strings> plugin_uuids =
      shared_->state.read([](const DraState& state) { return state.plugin_uuids; });
  if (!plugin_uuids) return fail("the kubelet has not said yet which GPUs its pods have", EAGAIN);
  for (const ClaimedDevice& claimed : claim.devices) {
    const DraDevice* device = find_device(now.devices, claimed.name);
    if (claimed.has_admin_access || device == nullptr) continue;
    if (device->is_among(*plugin_uuids))
      return fail(fmt::format("a pod has {} from a device plugin", claimed.name), EAGAIN);
    if (device->is_among(now.node->held_back))
      return fail(fmt::format("{} is held back for a change; see the node's Events", claimed.name), EAGAIN);
    if (Result<void> is_free = check_no_holder(*device, claim, now); !is_free) return is_free;
  }
  return {};
}

Result<PreparedClaim> ClaimBook::prepare(const PreparedClaim& claim, const Tree& status) {
  if (!shared_->state.read([](const DraState& state) { return state.are_claims_known; }))
    return fail(fmt::format("{} is unreadable; see the node's GPUProblem condition", kPreparedClaimsPath));
  const Inventory now = look();
  Result<PreparedClaim> planned = plan_claim(claim, status, context_->node_name, *now.node, now.devices);
  if (!planned) return planned;
  const auto known = std::ranges::find(now.claims, claim.uid, &PreparedClaim::uid);
  const bool is_new = known == now.claims.end();
  if (!is_new && !have_same_devices(*known, *planned))  // it was allocated anew
    return unprepare(claim.uid).and_then([&] { return prepare(claim, status); });
  for (size_t at = 0; !is_new && at < planned->devices.size(); ++at)
    planned->devices[at].is_made_on_demand |= known->devices[at].is_made_on_demand;
  if (is_new && !now.node->can_inject)
    return fail("the container runtime would not pass the GPU on; see the node's GPUProblem condition");
  ending_.erase(claim.uid);
  // The record comes first, so that an agent that is killed leaves nothing that it does not know of.
  return (is_new ? check_free(*planned, now) : Result<void>())
      .and_then([&] {
        PreparedClaims claims = shared_->state.read([](const DraState& state) { return state.claims; });
        const auto same = std::ranges::find(claims, claim.uid, &PreparedClaim::uid);
        (same != claims.end() ? *same : claims.emplace_back()) = *planned;
        return record(claims, is_new);
      })
      .and_then([&] { return setup_.make(*planned, *now.node, now.devices); })
      .map([&] { return *planned; });
}

Result<void> ClaimBook::unprepare(const std::string& uid) {
  Inventory now = look();
  const auto known = std::ranges::find(now.claims, uid, &PreparedClaim::uid);
  if (known == now.claims.end()) return {};
  ending_.insert(uid);
  if (Result<void> removed = setup_.remove(*known, *now.node, now.devices); !removed) return removed;
  ending_.erase(uid);
  now.claims.erase(known);
  return record(now.claims, false);
}

void ClaimBook::restore(const Strings& busy_uids) {
  for (const std::string& uid : std::set(ending_)) {
    if (!has(busy_uids, uid)) std::ignore = unprepare(uid);
  }
  Inventory now = look();
  Strings problems;
  for (PreparedClaim& claim : now.claims) {
    for (ClaimedDevice& claimed : claim.devices) {
      if (const DraDevice* device = find_device(now.devices, claimed.name)) locate(claimed, *device);
    }
    // A scan restores all that the others need.
    const bool has_own_parts = std::ranges::any_of(
        claim.devices, [](const ClaimedDevice& one) { return one.is_made_on_demand || one.mps; });
    if (!has_own_parts || has(busy_uids, claim.uid) || ending_.contains(claim.uid)) continue;
    const Result<void> made = setup_.make(claim, *now.node, now.devices);
    if (!made && made.error().code != EAGAIN)
      problems.push_back(fmt::format("claim {}: {}", claim.label(), made.error().message));
  }
  if (const Result<void> saved = record(now.claims, false); !saved) problems.push_back(saved.error().message);
  restore_line_.set(printable(join_some(problems)));
  shared_->tell("time-slice-not-set", unset_time_slices(now.claims), false);
}

void ClaimBook::drop_forgotten() {
  for (const PreparedClaim& claim : look().claims) {
    if (!is_known_to_kubelet(claim) && is_given_up(claim) && unprepare(claim.uid))
      log_line(printable(fmt::format("claim {}: dropped, since it is gone", claim.label())));
  }
}

}  // namespace gpunode
