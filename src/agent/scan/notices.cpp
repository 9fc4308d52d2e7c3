#include "agent/scan/notices.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/node.h"
#include "diagnose/usage.h"
#include "knowledge/fix_route.h"

namespace gpunode {
namespace {

std::string text_of(const Finding& finding) {
  std::string text = finding.summary;
  if (!finding.subjects.empty()) text += fmt::format(" ({})", join_some(finding.subjects));
  if (!finding.evidence.empty())
    text += ". Seen: " + shorten(trim(finding.evidence.front().observed, "."), 300);
  text += ". Fix:";
  for (const FixStep& step : finding.fix)
    text +=
        step.command.empty() ? " " + step.text : fmt::format(" {} `{}`", step.text, command_for_reader(step));
  const std::string tail = " More: " + command_for_reader({.command = "gpunode explain " + finding.id});
  return shorten(printable(text), kLongestNotice - tail.size()) + tail;
}

bool is_named_in(const Finding& finding, const ExaminedContainer& examined) {
  return has(finding.subjects, subject_of(examined)) ||
         std::ranges::count(finding.evidence, describe(examined), &Evidence::source) > 0;
}

AffectedPod pod_of(const Container& container) {
  return {container.owner.pod_namespace, container.owner.pod_name, container.owner.pod_uid};
}

bool has_one_of(const Snapshot& snapshot, const Container& container, const Strings& addresses) {
  if (container.allocated.empty() || addresses.empty()) return false;
  const std::vector<GpuRecord> records = gpu_records(snapshot);
  const auto is_nameless = [](const GpuRecord& gpu) { return gpu.uuid.empty() && !gpu.is_set_aside(); };
  return std::ranges::any_of(container.allocated, [&](const std::string& id) {
    const auto named =
        std::ranges::find_if(records, [&](const GpuRecord& gpu) { return names_gpu(id, gpu); });
    if (named != records.end()) return has(addresses, named->address);
    // A lost GPU no longer gives its UUID, so one that no GPU has is its.
    return id.starts_with("GPU-") && std::ranges::any_of(records, is_nameless) &&
           std::ranges::all_of(records, [&](const GpuRecord& gpu) {
             return !is_nameless(gpu) || has(addresses, gpu.address);
           });
  });
}

Notice notice_of(const Snapshot& snapshot, const Finding& finding, const std::vector<Fault>& faults) {
  Notice notice{.id = finding.id,
                .text = text_of(finding),
                .is_error = finding.severity == Severity::error,
                .is_of_node = finding.effect.impact != Impact::workload,
                .subjects = finding.subjects};
  for (const Fault& fault : faults) {
    if (fault.cause != finding.id || !notice.is_error) continue;
    for (const std::string& gpu : fault.gpus) add_once(notice.withdraws, gpu);
  }
  const auto is_withdrawn = [&](const GpuRecord& gpu) {
    return gpu.is_set_aside() || has(notice.withdraws, gpu.subject());
  };
  const bool hits_all = !notice.withdraws.empty() && std::ranges::all_of(gpu_records(snapshot), is_withdrawn);
  const Strings& gpus =
      notice.withdraws.empty() && finding.layer <= Layer::driver ? finding.subjects : notice.withdraws;
  for (const ExaminedContainer& examined : *snapshot.containers) {
    const Container& container = examined.container;
    const bool is_hit = is_named_in(finding, examined) || has_one_of(snapshot, container, gpus) ||
                        (hits_all && !container.allocated.empty());
    const AffectedPod pod = pod_of(container);
    if (is_hit && container.owner.is_pod() && std::ranges::count(notice.pods, pod) == 0)
      notice.pods.push_back(pod);
  }
  return notice;
}

}  // namespace

bool names_a_pod(const Snapshot& snapshot, const Finding& finding) {
  return std::ranges::any_of(*snapshot.containers, [&](const ExaminedContainer& one) {
    return one.container.owner.is_pod() && is_named_in(finding, one);
  });
}

std::vector<AffectedPod> pods_with_gpus(const Snapshot& snapshot, const Strings& addresses) {
  std::vector<AffectedPod> pods;
  for (const ExaminedContainer& examined : *snapshot.containers) {
    if (examined.container.owner.is_pod() && has_one_of(snapshot, examined.container, addresses))
      pods.push_back(pod_of(examined.container));
  }
  return pods;
}

Notices notices_of(const Snapshot& snapshot, const Report& report, const std::vector<Fault>& faults) {
  Notices notices;
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::info) notices.push_back(notice_of(snapshot, finding, faults));
  }
  return notices;
}

}  // namespace gpunode
