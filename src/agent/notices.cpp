#include "agent/notices.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/node.h"
#include "diagnose/usage.h"

namespace gpunode {
namespace {

// The API server takes no longer message for an event.
constexpr size_t kLongestText = 1000;

std::string text_of(const Finding& finding) {
  std::string text = finding.summary;
  if (!finding.subjects.empty()) text += fmt::format(" ({})", join_some(finding.subjects));
  if (!finding.evidence.empty())
    text += ". Seen: " + shorten(trim(finding.evidence.front().observed, "."), 300);
  text += ". Fix:";
  for (const FixStep& step : finding.fix)
    text += step.command.empty() ? " " + step.text : fmt::format(" {} `{}`", step.text, step.command);
  const std::string tail = " More: gpunode explain " + finding.id;
  return shorten(printable(text), kLongestText - tail.size()) + tail;
}

Strings unfit_gpus(const Snapshot& snapshot, const Finding& finding, const std::vector<NodeGpu>& cards) {
  if (finding.severity != Severity::error || finding.layer > Layer::driver) return {};
  Strings named;
  Strings all;
  for (const NodeGpu& card : cards) {
    all.push_back(card.address);
    if (finding.is_fully_about(card.address)) named.push_back(card.address);
  }
  const auto is_subject = [&](const PciDevice& gpu) { return has(finding.subjects, gpu.address); };
  const auto is_logged = [&](bool of_switch) {
    return std::ranges::any_of(*snapshot.kernel_log, [&](const KernelEvent& one) {
      return is_fault_message(one) && (one.kind == EventKind::switch_xid) == of_switch &&
             has(finding.subjects, one.gpu);
    });
  };
  // One GPU's fault can take the fabric down, and CUDA on every GPU with it.
  const bool fabric_is_down =
      has(finding.explains, "fabric-manager-not-running") && snapshot.driver.cuda_waits_for_fabric();
  if (is_logged(true) || fabric_is_down) return all;
  // The GPU that it is about may have left the bus, or be a guest's.
  if (!named.empty() || is_logged(false) || std::ranges::any_of(snapshot.pci->gpus, is_subject)) return named;
  // What is amiss in the driver as a whole does no harm while CUDA starts.
  const bool is_about_a_directory = finding.id == "driver-root-empty" && snapshot.driver.answered();
  return finding.layer != Layer::hardware && (snapshot.driver.cuda_starts() || is_about_a_directory)
             ? Strings()
             : all;
}

bool is_named_in(const Finding& finding, const ExaminedContainer& examined) {
  return has(finding.subjects, subject_of(examined)) ||
         std::ranges::count(finding.evidence, describe(examined), &Evidence::source) > 0;
}

bool has_one_of(const Snapshot& snapshot, const Container& container, const Strings& addresses) {
  return std::ranges::any_of(gpu_records(snapshot), [&](const GpuRecord& record) {
    Gpu gpu = record.nvml != nullptr ? *record.nvml : Gpu{.index = UINT32_MAX};
    gpu.uuid = record.uuid;
    return has(addresses, record.address) &&
           std::ranges::any_of(container.allocated,
                               [&](const std::string& id) { return names_gpu(id, gpu); });
  });
}

Notice notice_of(const Snapshot& snapshot, const Finding& finding, const std::vector<NodeGpu>& cards) {
  Notice notice{.id = finding.id,
                .text = text_of(finding),
                .is_error = finding.severity == Severity::error,
                .is_of_node = finding.layer <= Layer::runtime,
                .subjects = finding.subjects,
                .withdraws = unfit_gpus(snapshot, finding, cards)};
  const bool hits_all = !cards.empty() && notice.withdraws.size() == cards.size();
  const Strings& gpus =
      notice.withdraws.empty() && finding.layer <= Layer::driver ? finding.subjects : notice.withdraws;
  for (const ExaminedContainer& examined : *snapshot.containers) {
    const Container& container = examined.container;
    if (has(finding.subjects, subject_of(examined))) notice.is_of_node = false;
    const bool is_hit = is_named_in(finding, examined) || has_one_of(snapshot, container, gpus) ||
                        (hits_all && !container.allocated.empty());
    const AffectedPod pod{container.owner.pod_namespace, container.owner.pod_name, container.owner.pod_uid};
    if (is_hit && container.owner.is_pod() && std::ranges::count(notice.pods, pod) == 0)
      notice.pods.push_back(pod);
  }
  return notice;
}

}  // namespace

Notices notices_of(const Snapshot& snapshot, const Report& report, const std::vector<NodeGpu>& cards) {
  Notices notices;
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::info) notices.push_back(notice_of(snapshot, finding, cards));
  }
  return notices;
}

}  // namespace gpunode
