#include "metrics/findings_job.h"

#include <algorithm>

#include "health/remembering.h"
#include "snapshot/collect.h"
#include "snapshot/gpu_record.h"

namespace gpunode {

void serve_findings_job(const FindingsRequest& request) {
  const Snapshot snapshot = collect({.root = request.root,
                                     .driver_root = request.driver_root,
                                     .timeout = request.timeout,
                                     .left_out = request.left_out,
                                     .policy = request.policy,
                                     .unsaved_faults = request.unsaved_faults});
  send_reply(conclude_diagnosis(request.root, snapshot, diagnose(snapshot)));
}

Diagnosis conclude_diagnosis(const std::string& root, const Snapshot& snapshot, const Report& report) {
  Diagnosis diagnosis{.health = assess(snapshot, report), .policy_error = snapshot.policy.error};
  diagnosis.unsaved_faults = remember_on_node(root, snapshot, diagnosis.health);
  diagnosis.ports = report.network.ports;
  diagnosis.port_history = *snapshot.port_history;
  for (const Finding& finding : report.findings)
    diagnosis.findings.push_back(
        {finding.id, finding.severity, finding.layer, finding.effect.impact, finding.subjects});
  for (const Gap& gap : report.unchecked) add_once(diagnosis.unchecked, gap.area);
  for (const GpuRecord& gpu : gpu_records(snapshot)) {
    if (gpu.nvml != nullptr)
      diagnosis.gpus.push_back({.address = gpu.address, .uuid = gpu.uuid, .name = gpu.name});
  }
  return diagnosis;
}

}  // namespace gpunode
