#include "agent/tenants/pod_diagnosis.h"

#include <algorithm>

#include "agent/tenants/protocol.h"
#include "base/format.h"
#include "diagnose/report_json.h"
#include "health/health.h"

namespace gpunode {
namespace {

// A pod's own logs and files end up in its findings, and an Event has to stay small.
constexpr size_t kMostPodFindings = 8, kMostPodEvidence = 6, kLongestPodEvidence = 400;

std::optional<Finding> finding_for_tenant(const std::string& pod, const Finding& finding) {
  const CatalogEntry* entry = find_entry(finding.id);
  const bool is_of_workload = finding.effect.impact == Impact::workload;
  if (finding.is_elsewhere || entry == nullptr || (is_of_workload && !has(finding.subjects, pod)))
    return std::nullopt;
  if (is_of_workload && finding.subjects == Strings{pod}) {
    Finding own = finding;
    own.evidence.resize(std::min(own.evidence.size(), kMostPodEvidence));
    for (Evidence& one : own.evidence) one.observed = shorten(one.observed, kLongestPodEvidence);
    return own;
  }
  if (finding.severity == Severity::info) return std::nullopt;
  return Finding{
      .id = finding.id,
      .severity = finding.severity,
      .layer = finding.layer,
      .summary = entry->title,
      .fix = {{.text = "Ask the cluster's administrator, who sees the evidence and the fix with this.",
               .command = "kubectl gpunode doctor --pod " + shell_word(pod)}},
      .effect = finding.effect};
}

}  // namespace

Tree inconclusive_diagnosis(const std::string& pod, const std::string& why) {
  return Tree::object({{"schema", kPodDiagnosisSchema},
                       {"pod", pod},
                       {"verdict", name_of(Verdict::unknown)},
                       {"cause", Tree()},
                       {"summary", why},
                       {"gpus", Tree::List()},
                       {"findings", Tree::List()},
                       {"unchecked", Tree::List()}});
}

Tree diagnosis_for_tenant(const std::string& pod, const Snapshot& snapshot, const Report& report) {
  if (!report.target || !snapshot.target.problem.empty())
    return inconclusive_diagnosis(
        pod, "no container of it was found on its node. `kubectl describe pod` may say why.");
  Tree diagnosis = inconclusive_diagnosis(pod, "too little could be examined to tell.");
  std::vector<Finding> findings;
  for (const Finding& finding : report.findings) {
    std::optional<Finding> shown = finding_for_tenant(pod, finding);
    if (shown && findings.size() < kMostPodFindings) findings.push_back(std::move(*shown));
  }
  Strings areas;
  for (const Gap& gap : report.unchecked) add_once(areas, gap.area);
  const Health health = assess(snapshot, report);
  for (const std::string& address : report.target->gpus) {
    const GpuHealth* gpu = health.find_gpu(address);
    diagnosis.at("gpus").push(Tree::object(
        {{"address", address}, {"state", name_of(gpu != nullptr ? gpu->state : Fitness::unknown)}}));
  }
  diagnosis.at("findings") = findings_to_json(findings);
  diagnosis.at("unchecked") = areas;
  const Severity gravest = findings.empty() ? Severity::info : findings.front().severity;
  if (gravest != Severity::info) {
    diagnosis.at("verdict") = name_of(gravest == Severity::error ? Verdict::broken : Verdict::degraded);
    diagnosis.at("cause") = findings.front().id;
    diagnosis.at("summary") = fmt::format("its cause is {}.", findings.front().id);
  } else if (report.verdict != Verdict::unknown && saw_the_gpus(snapshot, report.unchecked)) {
    diagnosis.at("verdict") = name_of(Verdict::healthy);
    diagnosis.at("summary") =
        fmt::format("no problem found{}.", areas.empty() ? "" : " in what could be checked");
  }
  return diagnosis;
}

}  // namespace gpunode
