#include "diagnose/explanation.h"

#include <set>

#include "base/format.h"
#include "diagnose/node.h"

namespace gpunode {

Explanation explain_report(const Snapshot& snapshot, const Report& report) {
  Explanation explanation;
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::info) continue;
    explanation.causes.push_back(
        {.entry = find_entry(finding.id),
         .matched = finding.evidence.empty() ? finding.summary : finding.evidence.front().observed,
         .decisive = true,
         .severity = finding.severity});
  }
  std::set<int> noted;
  const auto note = [&](const KernelEvent& one, bool is_old) {
    if (one.kind != EventKind::xid || !noted.insert(one.code).second) return;
    for (CodeNote& code : explain_text(fmt::format("xid {}", one.code)).codes) {
      code.is_old = is_old;
      explanation.codes.push_back(std::move(code));
    }
  };
  const Node node(snapshot);
  for (const KernelEvent* one : node.events()) note(*one, false);
  for (const KernelEvent& one : snapshot.saved_log.faults) note(one, true);
  return explanation;
}

}  // namespace gpunode
