#include "metrics/findings_job.h"

#include <algorithm>

#include "base/codec.h"
#include "diagnose/report.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

GpuIdentity identify(const Gpu& gpu, const DriverProc& proc) {
  GpuIdentity identity{.address = gpu.address, .uuid = gpu.uuid, .name = gpu.name};
  for (const ProcGpu& listed : proc.gpus) {
    if (listed.address == gpu.address && gpu.uuid.empty())
      identity = {.address = listed.address, .uuid = listed.uuid, .name = listed.model};
  }
  return identity;
}

}  // namespace

Fact<Diagnosis> run_diagnosis(const FindingsRequest& request,
                              const std::function<Clock::time_point()>& deadline) {
  auto diagnosis = Fact<Diagnosis>::unreadable("the diagnosis did not finish");
  std::ignore =
      run_job({.name = std::string(kFindingsJob),
               .request = encode(request),
               .deadline = deadline,
               .on_message = [&](const Tree& message) { std::ignore = decode(message, diagnosis); }});
  return diagnosis;
}

void serve_findings_job(const FindingsRequest& request) {
  const Snapshot snapshot = collect({.root = request.root,
                                     .driver_root = request.driver_root,
                                     .timeout = std::chrono::milliseconds(request.timeout_ms),
                                     .left_out = request.left_out});
  send_message(encode(summarize_diagnosis(snapshot, diagnose(snapshot))));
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
  for (const Gpu& gpu : snapshot.driver.gpus) diagnosis.gpus.push_back(identify(gpu, *snapshot.driver_proc));
  for (const PciDevice& device : snapshot.pci->gpus) {
    if (std::ranges::count(diagnosis.gpus, device.address, &GpuIdentity::address) == 0)
      diagnosis.unlisted.push_back(device.address);
  }
  return diagnosis;
}

}  // namespace gpunode
