#include "validate/parts.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "kube/pod_resources.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

template <class Test>
std::optional<Finding> first_cause(const Report& report, const Health& health, Test test) {
  // A pod that stays on the node needs no network.
  const auto found = std::ranges::find_if(health.faults, [&](const Fault& fault) {
    return fault.effect.impact != Impact::network && test(fault);
  });
  return found != health.faults.end() ? std::optional(finding_of(*found, report)) : std::nullopt;
}

Validation failed_by(const Finding& finding) {
  return {.status = CheckStatus::failed, .reason = finding.summary, .cause = finding};
}

Validation left_unchecked(const Report& report, const Strings& areas, const std::string& otherwise) {
  const auto gap =
      std::ranges::find_if(report.unchecked, [&](const Gap& one) { return has(areas, one.area); });
  return {.reason = gap != report.unchecked.end() ? gap->reason : otherwise};
}

// By address. The MIG manager partitions a GPU only once the driver is ready, so that cannot be waited for.
Strings usable_gpus(const Health& health) {
  Strings usable;
  for (const GpuHealth& gpu : health.gpus) {
    if (gpu.is_usable() || (gpu.answered && gpu.cure == Cure::partition)) usable.push_back(gpu.address);
  }
  return usable;
}

Validation validate_driver(const Node& node, const Report& report, const Health& health) {
  // In a container, its own faults are what is asked about.
  const auto own_fault = std::ranges::find_if(report.findings, [&](const Finding& finding) {
    return node.inside() && finding.severity == Severity::error && finding.layer > Layer::driver &&
           finding.layer != Layer::network;
  });
  const size_t usable = node->driver.answered() ? usable_gpus(health).size() : 0;
  // A faulty GPU does not hold back the others.
  std::optional<Finding> cause = first_cause(report, health, [&](const Fault& fault) {
    return usable == 0 ? fault.layer <= Layer::driver
                       : fault.is_node_wide && fault.effect.stops == Stops::gpus &&
                             fault.effect.cure != Cure::partition;
  });
  if (!cause && own_fault != report.findings.end()) cause = *own_fault;
  if (cause) return failed_by(*cause);
  if (usable == 0) return left_unchecked(report, {"driver", "gpu"}, "the driver did not answer");
  if (std::ranges::count(node->driver.faults(), FaultKind::unfinished, &DriverFault::kind) > 0)
    return left_unchecked(report, {"gpu", "cuda"}, "the driver did not finish");
  const size_t all = std::max(node->driver.gpus.size(), node->module->bound_gpus.size());
  return {.status = CheckStatus::passed,
          .reason = fmt::format("driver {} runs {}{}", node.driver_version(),
                                usable < all ? fmt::format("{} of ", usable) : "", count_of(all, "GPU"))};
}

bool has_spec_for_gpus(const Node& node) {
  return std::ranges::any_of(*node->cdi_specs, [](const CdiSpec& spec) {
    return spec.error.empty() && spec.kind.ends_with("/gpu") && !spec.devices.empty();
  });
}

// "" if it has no way to inject a GPU.
std::string describe_route(const Node& node, const Engine& engine) {
  const bool by_cdi = engine.kind == EngineKind::podman || acts_on_cdi(engine);
  // NVIDIA's DRA driver writes a spec only for a claim.
  if (by_cdi && (has_spec_for_gpus(node) || running_dra_driver(*node) != nullptr)) return "CDI";
  if (has_working_handler(engine)) return fmt::format("its {} handler", engine.config.nvidia_handler()->name);
  return engine.has_gpus_hook ? "--gpus" : "";
}

Validation validate_engines(const Node& node, const Report& report) {
  const Engine* only = kubelets_engine(*node->engines);
  Validation last = left_unchecked(report, {"runtime", "runtimes"}, "no container engine runs");
  if (node->engines.known()) last.status = CheckStatus::failed;
  for (const Engine& engine : *node->engines) {
    if ((only != nullptr && &engine != only) || (!engine.pid && engine.kind != EngineKind::podman)) continue;
    const std::string route = describe_route(node, engine);
    if (!engine.config.unreadable.empty()) {
      last = {.reason = engine.config.unreadable};
    } else if (route.empty()) {
      last = {
          .status = CheckStatus::failed,
          .reason = fmt::format("{} has no nvidia handler, and {}", engine.label(),
                                acts_on_cdi(engine) ? "no CDI spec for the GPUs" : "does not act on CDI")};
    } else {
      return {.status = CheckStatus::passed,
              .reason = fmt::format("{} injects GPUs through {}", engine.label(), route)};
    }
  }
  return last;
}

Validation validate_runtime(const Node& node, const Report& report, const Health& health) {
  if (node.inside()) return {.status = CheckStatus::passed, .reason = "this container was given the driver"};
  std::optional<Finding> cause =
      first_cause(report, health, [](const Fault& fault) { return fault.effect.stops == Stops::containers; });
  // A restart that harms no container yet is only a warning, but the runtime is not ready before it.
  const auto restart = std::ranges::find_if(report.findings, [](const Finding& finding) {
    return finding.severity != Severity::info && finding.effect.cure == Cure::restart_runtime;
  });
  if (!cause && restart != report.findings.end()) cause = *restart;
  return cause ? failed_by(*cause) : validate_engines(node, report);
}

Validation validate_cuda(const Node& node, const Report& report, const Health& health,
                         const PartRequest& request) {
  const Strings usable = usable_gpus(health);
  const Result<CheckReport> checked =
      run_checks({.root = request.root,
                  .driver_root = request.driver_root,
                  .tests = {"cuda"},
                  .gpus = usable.size() < node->driver.gpus.size() ? usable : Strings(),
                  .timeout = request.timeout});
  if (!checked) return {.reason = checked.error().message};
  if (checked->status == CheckStatus::passed)
    return {.status = CheckStatus::passed,
            .reason = "a kernel ran on " + count_of(checked->gpus.size(), "GPU")};
  if (checked->status != CheckStatus::skipped)
    return {.status = checked->status,
            .reason = checked->reason,
            .cause = first_cause(report, health, [](const Fault&) { return true; })};
  // Waiting for a busy node to fall idle would hold its init containers for days.
  if (!checked->busy || !node->driver.cuda_starts()) return {.reason = checked->reason};
  return {.status = CheckStatus::skipped, .reason = "CUDA starts, and no kernel was run: " + checked->reason};
}

// A DRA driver's devices are in its ResourceSlices, and never among the kubelet's allocatable ones.
Validation validate_dra_driver(const Node& node, const Process& driver) {
  if (!is_named(driver, kAgentProcess))
    return {.status = CheckStatus::passed,
            .reason = "NVIDIA's DRA driver runs, and has its socket for the kubelet"};
  const size_t devices = node->agent->published.size();
  if (devices == 0 || !node->dra_socket->exists)
    return {.status = CheckStatus::failed, .reason = "gpunode's DRA driver has published no healthy GPU"};
  return {.status = CheckStatus::passed,
          .reason = fmt::format("claims can get {} from gpunode's DRA driver", count_of(devices, "device"))};
}

Validation validate_plugin(const Host& host, const Node& node, const Report& report, const Health& health,
                           const PartRequest& request) {
  // One GPU's fault does not explain why the usable ones are missing too.
  const bool some_are_usable = !usable_gpus(health).empty();
  const std::optional<Finding> cause =
      first_cause(report, health, [&](const Fault& fault) { return !some_are_usable || fault.is_node_wide; });
  if (const Process* driver = running_dra_driver(*node);
      driver != nullptr && running_device_plugin(*node) == nullptr) {
    Validation validation = validate_dra_driver(node, *driver);
    if (!validation.is_ready()) validation.cause = cause;
    return validation;
  }
  const std::string socket =
      request.kubelet_root.empty() ? "" : join_path(request.kubelet_root, "pod-resources/kubelet.sock");
  const Result<std::vector<PodDevices>> devices = list_allocatable_devices(
      host, socket, Clock::now() + std::chrono::duration_cast<Clock::duration>(request.timeout));
  if (!devices) return {.reason = "the kubelet cannot be asked: " + devices.error().message};
  // The kubelet lists a device once for each NUMA node that it is near.
  std::map<std::string, std::set<std::string>> ids;
  for (const PodDevices& some : *devices) {
    if (some.resource.starts_with("nvidia.com/") && !some.ids.empty())
      ids[some.resource].insert(some.ids.begin(), some.ids.end());
  }
  Strings counts;
  for (const auto& [resource, own] : ids) counts.push_back(fmt::format("{} × {}", own.size(), resource));
  if (!counts.empty())
    return {.status = CheckStatus::passed, .reason = "the kubelet can allocate " + join(counts)};
  return {.status = CheckStatus::failed,
          .reason = "no device plugin offers the kubelet a healthy GPU",
          .cause = cause};
}

Validation judge_part(const Host& host, const Node& node, const Report& report, const Health& health,
                      const PartRequest& request) {
  if (request.part == NodePart::plugin) return validate_plugin(host, node, report, health, request);
  Validation driver = validate_driver(node, report, health);
  if (request.part == NodePart::driver || !driver.is_ready()) return driver;
  return request.part == NodePart::cuda ? validate_cuda(node, report, health, request)
                                        : validate_runtime(node, report, health);
}

}  // namespace

Validation validate_part(const Host& host, const Snapshot& snapshot, const Report& report,
                         const Health& health, const PartRequest& request) {
  Validation validation = judge_part(host, Node(snapshot), report, health, request);
  validation.unchecked = health.unchecked;
  return validation;
}

}  // namespace gpunode
