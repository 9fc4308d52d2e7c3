#include "cli/validate_parts.h"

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
std::optional<Finding> first_finding(const Report& report, Test test) {
  const auto found = std::ranges::find_if(report.findings, test);
  return found != report.findings.end() ? std::optional(*found) : std::nullopt;
}

bool is_an_error(const Finding& finding) { return finding.severity == Severity::error; }

Validation failed_by(const Finding& finding) {
  return {.status = CheckStatus::failed, .reason = finding.summary, .cause = finding};
}

Validation left_unchecked(const Report& report, const Strings& areas, const std::string& otherwise) {
  const auto gap =
      std::ranges::find_if(report.unchecked, [&](const Gap& one) { return has(areas, one.area); });
  return {.reason = gap != report.unchecked.end() ? gap->reason : otherwise};
}

// The MIG manager and the toolkit's installer mend these, and each waits for the driver to be ready.
bool is_mended_later(const Finding& finding) {
  return finding.id == "mig-without-instances" || finding.id == "driver-root-empty";
}

// By address.
Strings sound_gpus(const Node& node, const Report& report) {
  Strings sound;
  for (const Gpu& gpu : node->driver.gpus) {
    const auto blames_it = [&](const Finding& finding) {
      return is_an_error(finding) && !is_mended_later(finding) && has(finding.subjects, subject_of(gpu));
    };
    if (!gpu.fault && !first_finding(report, blames_it)) sound.push_back(subject_of(gpu));
  }
  return sound;
}

Validation validate_driver(const Node& node, const Report& report) {
  const size_t sound = node->driver.answered() ? sound_gpus(node, report).size() : 0;
  const auto is_a_gpu = [&](const std::string& subject) {
    return node.find_gpu(subject) != nullptr || node.find_device(subject) != nullptr;
  };
  const std::optional<Finding> cause = first_finding(report, [&](const Finding& finding) {
    if (!is_an_error(finding) || (finding.layer > Layer::driver && !node.inside())) return false;
    // A faulty GPU does not hold back the others.
    const bool is_local = !finding.subjects.empty() && std::ranges::all_of(finding.subjects, is_a_gpu);
    return sound == 0 || (!is_local && !is_mended_later(finding));
  });
  if (cause) return failed_by(*cause);
  if (sound == 0) return left_unchecked(report, {"driver", "gpu"}, "the driver did not answer");
  if (std::ranges::count(node->driver.faults(), FaultKind::unfinished, &DriverFault::kind) > 0)
    return left_unchecked(report, {"gpu", "cuda"}, "the driver did not finish");
  const size_t all = std::max(node->driver.gpus.size(), node->module->bound_gpus.size());
  return {.status = CheckStatus::passed,
          .reason = fmt::format("driver {} runs {}{}", node.driver_version(),
                                sound < all ? fmt::format("{} of ", sound) : "", count_of(all, "GPU"))};
}

bool has_spec_for_gpus(const Node& node) {
  return std::ranges::any_of(*node->cdi_specs, [](const CdiSpec& spec) {
    return spec.error.empty() && spec.kind.ends_with("/gpu") && !spec.devices.empty();
  });
}

// "" if it has no way to inject a GPU.
std::string describe_route(const Node& node, const Engine& engine) {
  const bool by_cdi = engine.kind == EngineKind::podman || acts_on_cdi(engine);
  if (by_cdi && has_spec_for_gpus(node)) return "CDI";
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

Validation validate_runtime(const Node& node, const Report& report) {
  if (node.inside()) return {.status = CheckStatus::passed, .reason = "this container was given the driver"};
  const std::optional<Finding> cause = first_finding(report, [](const Finding& finding) {
    // These are about handing GPUs out, which comes later.
    if (has({"plugin-health-stuck", "device-id-stale", "inotify-exhausted", "slurm-gres-mismatch"},
            finding.id))
      return false;
    const bool is_about_runtime = finding.layer == Layer::runtime || finding.id == "driver-root-empty";
    return is_about_runtime && (is_an_error(finding) || finding.id == "runtime-restart-needed");
  });
  return cause ? failed_by(*cause) : validate_engines(node, report);
}

Validation validate_cuda(const Node& node, const Report& report, const ValidateRequest& request) {
  const Strings sound = sound_gpus(node, report);
  const Result<CheckReport> checked =
      run_checks({.root = request.root,
                  .driver_root = request.driver_root,
                  .tests = {"cuda"},
                  .gpus = sound.size() < node->driver.gpus.size() ? sound : Strings(),
                  .timeout = request.timeout});
  if (!checked) return {.reason = checked.error().message};
  if (checked->status == CheckStatus::passed)
    return {.status = CheckStatus::passed,
            .reason = "a kernel ran on " + count_of(checked->gpus.size(), "GPU")};
  if (checked->status != CheckStatus::skipped)
    return {
        .status = checked->status, .reason = checked->reason, .cause = first_finding(report, is_an_error)};
  // Waiting for a busy node to fall idle would hold its init containers for days.
  if (!checked->busy || !node->driver.cuda_starts()) return {.reason = checked->reason};
  return {.status = CheckStatus::skipped, .reason = "CUDA starts, and no kernel was run: " + checked->reason};
}

Validation validate_plugin(const Host& host, const Node& node, const Report& report,
                           const ValidateRequest& request) {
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
  // One GPU's fault does not explain why the sound ones are missing too.
  const bool some_are_sound = !sound_gpus(node, report).empty();
  return {.status = CheckStatus::failed,
          .reason = "no device plugin offers the kubelet a healthy GPU",
          .cause = first_finding(report, [&](const Finding& finding) {
            return is_an_error(finding) &&
                   (!some_are_sound || finding.subjects.empty() || finding.layer > Layer::driver);
          })};
}

}  // namespace

Validation validate_part(const Host& host, Snapshot& snapshot, const ValidateRequest& request) {
  if (auto* containers = snapshot.containers.if_known())
    std::erase_if(*containers, [](const ExaminedContainer& one) { return !one.is_self; });
  const Node node(snapshot);
  const Report report = diagnose(snapshot);
  if (request.part == "plugin") return validate_plugin(host, node, report, request);
  Validation driver = validate_driver(node, report);
  if (request.part == "driver" || !driver.is_ready()) return driver;
  return request.part == "cuda" ? validate_cuda(node, report, request) : validate_runtime(node, report);
}

}  // namespace gpunode
