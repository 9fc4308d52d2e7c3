#include "metrics/findings_job.h"

#include <algorithm>

#include "diagnose/report.h"
#include "snapshot/collect.h"
#include "snapshot/gpu_record.h"

namespace gpunode {

Result<Diagnosis> run_diagnosis(const FindingsRequest& request, const Deadline& deadline) {
  return call_worker<Diagnosis>({.job = kFindingsJob, .root = request.root, .deadline = deadline}, request);
}

void serve_findings_job(const FindingsRequest& request) {
  const Snapshot snapshot = collect({.root = request.root,
                                     .driver_root = request.driver_root,
                                     .timeout = request.timeout,
                                     .left_out = request.left_out});
  send_reply(summarize_diagnosis(snapshot, diagnose(snapshot)));
}

Diagnosis summarize_diagnosis(const Snapshot& snapshot, const Report& report) {
  Diagnosis diagnosis;
  for (const Finding& finding : report.findings) {
    ActiveFinding active{.id = finding.id,
                         .severity = std::string(name_of(finding.severity)),
                         .layer = std::string(name_of(finding.layer))};
    std::ranges::copy_if(finding.subjects, std::back_inserter(active.subjects),
                         [&](const std::string& subject) { return finding.is_fully_about(subject); });
    diagnosis.findings.push_back(active);
    if (!finding.lesser_subjects.empty())
      diagnosis.findings.push_back(
          {active.id, std::string(name_of(Severity::warning)), active.layer, finding.lesser_subjects});
  }
  for (const Gap& gap : report.unchecked) add_once(diagnosis.unchecked, gap.area);
  for (const GpuRecord& gpu : gpu_records(snapshot)) {
    if (gpu.nvml != nullptr) {
      diagnosis.gpus.push_back({.address = gpu.address, .uuid = gpu.uuid, .name = gpu.name});
    } else {
      diagnosis.unlisted.push_back(gpu.address);
    }
  }
  return diagnosis;
}

}  // namespace gpunode
