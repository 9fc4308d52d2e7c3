#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "diagnose/usage.h"

// Whether pods get the GPUs of their DRA claims.
namespace gpunode {
namespace {

// The kubelet gives a driver 45 s, and tries again about a minute and a half later.
constexpr int64_t kTimeToPrepareClaim = 180;
constexpr int64_t kTimeForDraDriverToStart = 300;

Strings claims_on(const Node& node) {
  Strings claims;
  for (const Allocation& allocation : node->checkpoint->allocations) {
    if (allocation.is_of_claim()) add_once(claims, allocation.claim);
  }
  return claims;
}

void dra_driver_missing(const Node& node, Findings& out) {
  if (!node->dra_socket.known()) return;
  const Process* kubelet = find_kubelet(*node->services);
  const Component* pod = find_component(*node, ComponentKind::dra_driver);
  // The agent says itself why it does not register. While it only watches, it has another name, and still
  // takes its claims back.
  const bool agent_answers =
      node->agent.known() && (find_service(*node->services, kAgentProcess) != nullptr ||
                              (node->agent->mode == "watch" && node->dra_socket->exists));
  const Strings claims = claims_on(node);
  if (kubelet == nullptr || kubelet->inner_pid || agent_answers || running_dra_driver(*node) != nullptr ||
      (claims.empty() && node->agent->mode != "dra"))
    return;
  if (pod != nullptr && pod->state != ComponentState::running) return;  // gpu-component-down shows its log
  const int64_t started =
      std::max(kubelet->started(node->system->boot_time), pod != nullptr ? pod->since : 0);
  if (started + kTimeForDraDriverToStart > node->system->now)
    return out.unchecked("kubelet", "no DRA driver has registered with it yet");
  Draft& draft =
      out.raise("dra-driver-missing", "",
                "no DRA driver serves the kubelet, so pods with a claim neither start nor end")
          .as(claims.empty() ? Severity::warning : Severity::error)
          .seen(node->dra_socket->path, node->dra_socket->exists ? "its driver does not run" : "missing");
  if (claims.empty()) {
    draft.seen("gpunode's agent", "last ran in the mode dra, and does not run now");
  } else {
    draft.seen("the kubelet's checkpoint", "holds the claims " + join_some(claims));
  }
  draft.fill("node", node->system->hostname);
}

void claim_not_prepared(const Node& node, const Allocation& allocation, Findings& out) {
  const auto pod = std::ranges::find_if(*node->containers, [&](const ExaminedContainer& one) {
    return one.container.owner.pod_uid == allocation.pod_uid;
  });
  const bool is_examined = pod != node->containers->end();
  if (node->target.is_named() && !is_examined) return;
  const int64_t waited = node->system->now - allocation.waits_since;
  if (!node->target.is_named() && waited < kTimeToPrepareClaim) return;
  out.raise("claim-not-prepared", is_examined ? subject_of(*pod) : allocation.claim,
            "a pod cannot start, because the DRA driver has not prepared its claim")
      .as(node->target.is_named() && waited >= kTimeToPrepareClaim ? Severity::error : Severity::warning)
      .seen("claim " + allocation.claim,
            "the kubelet has asked for it, and has got no device" +
                (allocation.waits_since > 0 ? "; its pod came " + format_duration(waited) + " ago" : ""))
      .fill("namespace", cut(allocation.claim, "/").first);
}

// Those of a container's CDI devices that no spec defines.
Strings undefined_devices(const Node& node, const Container& container) {
  Strings devices = container.cdi_devices;
  std::erase_if(devices, [&](const std::string& device) {
    return std::ranges::any_of(*node->cdi_specs, [&](const CdiSpec& spec) {
      return spec.kind == cut(device, "=").first && has(spec.devices, cut(device, "=").second);
    });
  });
  return devices;
}

bool claim_spec_lost(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Container& container = examined.container;
  const auto is_unparsed = [](const CdiSpec& spec) { return spec.kind.empty(); };
  // Without a sandbox the kubelet has the claim prepared again, or is giving it back.
  if (!container.sandbox_started || !node->cdi_specs.known() ||
      std::ranges::count(node->gaps, "cdi", &Gap::area) > 0 ||
      std::ranges::any_of(*node->cdi_specs, is_unparsed))
    return false;
  const Strings lost = undefined_devices(node, container);
  if (lost.empty()) return false;
  Draft& draft =
      out.raise("claim-spec-lost", subject_of(examined),
                container.pid
                    ? "the CDI spec of a pod's claim is gone, so its container could not start again"
                    : "a container cannot start, because the CDI spec of its claim is gone")
          .as(container.pid ? Severity::warning : Severity::error)
          .seen("claim " + join_some(container.claims), "was prepared as " + join_some(lost, 2))
          .seen("/etc/cdi, /var/run/cdi", "no spec defines that");
  if (node->agent->mode == "dra") {
    draft.fix(
        "gpunode's agent writes the spec again as soon as the driver answers. If it does not, the node's "
        "GPUProblem condition and the agent's log say why.");
  } else {
    draft.usual_fix().fix(recreate(examined));
  }
  return true;
}

// A pod may hold a claim for a container that is yet to start, or only to keep it. So it takes a target.
void claim_not_used(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const std::string subject = subject_of(examined);
  const auto explains_it = [&](const Finding& one) {
    return one.severity == Severity::error && one.layer == Layer::runtime &&
           one.effect.stops == Stops::containers;
  };
  if (!node->target.is_named() || !has_unused_claim(node, examined) || out.any(explains_it)) return;
  out.raise("claim-not-used", subject, "a pod holds a claim, and none of its running containers has the GPU")
      .seen("claim " + join_some(examined.container.claims), "is prepared")
      .seen(describe(examined), "no GPU device and no driver libraries")
      .usual_fix()
      .fix(recreate(examined));
}

void offered_twice(const Node& node, Findings& out) {
  const Process* plugin = running_device_plugin(*node);
  const Process* driver = running_dra_driver(*node);
  if (plugin == nullptr || driver == nullptr) return;
  for (const Gpu& gpu : node->driver.gpus) {
    const auto names_it = [&](const std::string& id) { return names_gpu(id, gpu); };
    // NVIDIA's driver publishes every GPU.
    if (std::ranges::none_of(node->checkpoint->healthy_devices, names_it) ||
        (is_named(*driver, kAgentProcess) && std::ranges::none_of(node->agent->published, names_it)))
      continue;
    out.raise("gpu-offered-twice", subject_of(gpu),
              "a device plugin and a DRA driver both offer a GPU, so two pods can get it")
        .seen(node->checkpoint->path,
              fmt::format("lists the GPU, from {} (pid {})", plugin->name, plugin->pid))
        .seen(node->dra_socket->path, fmt::format("{} (pid {}) serves claims", driver->name, driver->pid));
  }
}

}  // namespace

bool has_unused_claim(const Node& node, const ExaminedContainer& examined) {
  const Container& container = examined.container;
  return !container.claims.empty() && examined.view.known() && node.lacks_driver(examined) &&
         (!container.devices_in_spec || container.privileged);
}

void check_claims(const Node& node, Findings& out) {
  if (node.inside() || !node.may_have_gpus()) return;
  dra_driver_missing(node, out);
  offered_twice(node, out);
  for (const Allocation& allocation : node->checkpoint->allocations) {
    if (allocation.awaits_driver()) claim_not_prepared(node, allocation, out);
  }
  for (const ExaminedContainer& examined : *node->containers) {
    if (!examined.container.claims.empty() && !claim_spec_lost(node, examined, out))
      claim_not_used(node, examined, out);
  }
}

}  // namespace gpunode
