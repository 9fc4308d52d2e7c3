#include "checks/container/chain.h"

#include <algorithm>

#include "base/format.h"
#include "knowledge/explain.h"

namespace gpunode {
namespace {

ChainVerdict broken_at(ProbedLink link, std::string reason, Strings causes) {
  return {
      .status = CheckStatus::failed, .link = link, .reason = std::move(reason), .causes = std::move(causes)};
}

// A call that was still under way when time ran out proves nothing.
ChainVerdict judge_driver_fault(ProbedLink link, const DriverFault& fault) {
  const std::string text = describe(fault);
  ChainVerdict verdict = broken_at(link, "in the container, " + text, causes_of_error(text));
  if (fault.kind == FaultKind::unfinished) verdict.status = CheckStatus::unknown;
  return verdict;
}

std::optional<ChainVerdict> judge_injected_files(const ContainerProbe& probe, bool uses_cdi) {
  if (!probe.has_any_injected) {
    return broken_at(ProbedLink::injection, "the container started, and was given no device and no NVML",
                     {uses_cdi ? "runtime-lacks-cdi-support" : "driver-libs-not-injected"});
  }
  if (!probe.missing_devices.empty()) {
    return broken_at(ProbedLink::devices, "the container has no " + join_some(probe.missing_devices),
                     uses_cdi ? Strings{"cdi-spec-stale", "cdi-spec-incomplete", "device-nodes-missing"}
                              : Strings{"device-nodes-missing"});
  }
  if (!probe.denied_devices.empty()) {
    return broken_at(ProbedLink::devices, "the container may not open " + join_some(probe.denied_devices),
                     {"no-cgroups-misset", "selinux-denies-device", "device-permissions"});
  }
  if (!probe.missing_libraries.empty()) {
    return broken_at(ProbedLink::libraries,
                     "the container's loader does not find " + join(probe.missing_libraries, " or "),
                     {uses_cdi ? "cdi-spec-incomplete" : "driver-capability-missing", "ldcache-not-updated",
                      "driver-libs-missing"});
  }
  return std::nullopt;
}

std::optional<ChainVerdict> judge_seen_gpus(const DriverState& driver,
                                            const std::vector<const Gpu*>& expected) {
  Strings unseen;
  for (const Gpu* gpu : expected) {
    const auto seen = std::ranges::find(driver.gpus, gpu->uuid, &Gpu::uuid);
    if (seen == driver.gpus.end()) unseen.push_back(std::to_string(gpu->index));
  }
  for (const Gpu& gpu : driver.gpus) {
    if (gpu.fault) return judge_driver_fault(ProbedLink::devices, *gpu.fault);
  }
  if (unseen.empty()) return std::nullopt;
  return broken_at(ProbedLink::devices, "NVML in the container does not list the node's GPU " + join(unseen),
                   {});
}

// Not if it is about another container, or if its cure is to configure or restart another runtime.
bool may_concern(const Finding& finding, const Engine& engine) {
  const auto is_for_another = [&](const FixStep& step) {
    if (!step.action) return false;
    const auto* configure = std::get_if<action::ConfigureRuntime>(&*step.action);
    const auto* restart = std::get_if<action::RestartUnit>(&*step.action);
    return (configure != nullptr && configure->runtime != name_of(engine.kind)) ||
           (restart != nullptr && finding.layer == Layer::runtime && restart->unit != engine.unit);
  };
  return finding.effect.impact != Impact::workload && std::ranges::none_of(finding.fix, is_for_another);
}

}  // namespace

ChainVerdict judge_probe(const ContainerProbe& probe, const std::vector<const Gpu*>& expected,
                         bool uses_cdi) {
  if (const std::optional<ChainVerdict> verdict = judge_injected_files(probe, uses_cdi)) return *verdict;
  const DriverState& driver = probe.driver;
  if (driver.fault) return judge_driver_fault(ProbedLink::libraries, *driver.fault);
  if (!driver.answered())
    return broken_at(ProbedLink::libraries, driver.not_asked, causes_of_error(driver.not_asked));
  if (const std::optional<ChainVerdict> verdict = judge_seen_gpus(driver, expected)) return *verdict;
  if (driver.cuda_fault) return judge_driver_fault(ProbedLink::cuda, *driver.cuda_fault);
  if (driver.cuda_starts()) return {};
  if (const std::optional<unsigned>& code = driver.cuda_status.value())
    return judge_driver_fault(ProbedLink::cuda, {.call = "cuInit", .code = *code});
  return broken_at(ProbedLink::libraries, driver.cuda_status.reason(),
                   causes_of_error(driver.cuda_status.reason()));
}

ChainVerdict judge_refusal(const std::string& error) {
  // With these, the runtime finds nothing that could serve the request, so no injection begins.
  const Strings of_the_request = {
      "runtime-not-configured", "runtime-binary-missing", "runtime-lacks-cdi-support", "cdi-spec-missing",
      "cdi-spec-invalid",       "cdi-spec-too-new",       "cdi-device-name-unknown",   "device-id-stale"};
  const Strings causes = causes_of_error(error);
  ChainVerdict verdict =
      !causes.empty() && has(of_the_request, causes.front())
          ? broken_at(ProbedLink::request, "the runtime cannot serve this request for GPUs", causes)
          : broken_at(ProbedLink::injection, "a container starts without GPUs, and does not start with them",
                      causes);
  verdict.error = error;
  return verdict;
}

Strings causes_of_error(std::string_view error) {
  Strings ids;
  for (const Cause& cause : explain_text(error).causes) ids.push_back(cause.entry->id);
  return ids;
}

std::vector<ChainCause> describe_causes(const Strings& ids, const Report& diagnosis, const Engine& engine) {
  std::vector<ChainCause> confirmed;
  std::vector<ChainCause> others;
  for (const std::string& id : ids) {
    const auto found = std::ranges::find_if(diagnosis.unranked, [&](const Finding& finding) {
      return finding.id == id && may_concern(finding, engine);
    });
    if (found != diagnosis.unranked.end()) {
      confirmed.push_back({.id = id, .summary = found->summary, .is_confirmed = true, .fix = found->fix});
    } else if (const CatalogEntry* entry = find_entry(id)) {
      // The advice for this layer is about a pod or a container of the user's, and ours is gone.
      const FixStep pointer{.text = "Read how to confirm and mend it.", .command = "gpunode explain " + id};
      others.push_back({.id = id,
                        .summary = entry->title,
                        .fix = entry->layer == Layer::container ? std::vector{pointer} : entry->fix});
    }
  }
  confirmed.insert(confirmed.end(), others.begin(), others.end());
  return confirmed;
}

}  // namespace gpunode
