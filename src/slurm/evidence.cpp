#include "slurm/evidence.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/coverage.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

bool lacks_promised_gpus(const Snapshot& snapshot) {
  size_t present = 0;
  for (const Gpu& gpu : snapshot.driver.gpus) present += std::max<size_t>(gpu.mig_instances->size(), 1);
  return !snapshot.slurm->missing_files.empty() ||
         (snapshot.driver.answered() && std::cmp_less(present, snapshot.slurm->configured_gpus.value_or(0)));
}

bool drains_node(const NodeEvidence& evidence, const Finding& finding) {
  if (finding.severity != Severity::error) return false;
  if (finding.id == "driver-hung") return evidence.brief_silence.empty();
  // Slurm judges its own files when slurmd registers, but does not notice a GPU that goes later.
  if (finding.id == "slurm-gres-mismatch") return lacks_promised_gpus(evidence.snapshot);
  // Only a container runtime reads that directory.
  return finding.layer <= Layer::driver && finding.id != "driver-root-empty";
}

Strings failed_tests(const NodeEvidence& evidence) {
  Strings tests;
  if (!evidence.check || evidence.check->busy) return tests;
  for (const CheckResult& result : evidence.check->results) {
    if (result.status == CheckStatus::failed && !result.driver_was_silent) add_once(tests, result.test);
  }
  return tests;
}

Strings missed_floors(const CheckReport& check) {
  Strings floors;
  for (const CheckResult& result : check.results) {
    if (result.status == CheckStatus::failed && !result.missed_floor.empty())
      add_once(floors, result.missed_floor);
  }
  return floors;
}

bool passed_on(const CheckReport& check, std::string_view test, const Gpu& gpu) {
  return std::ranges::any_of(check.results, [&](const CheckResult& result) {
    return result.test == test && result.status == CheckStatus::passed &&
           std::ranges::count(result.gpus, gpu.address, &CheckedGpu::address) > 0;
  });
}

bool passed_everywhere(const NodeEvidence& evidence, const Strings& tests, CheckLevel level) {
  if (!evidence.check || evidence.check->status != CheckStatus::passed || evidence.check->level < level)
    return false;
  return std::ranges::all_of(tests, [&](const std::string& test) {
    return std::ranges::all_of(evidence.snapshot.driver.gpus,
                               [&](const Gpu& gpu) { return passed_on(*evidence.check, test, gpu); });
  });
}

// A node that nobody has used since it booted may not have nvidia_uvm yet, so doctor cannot try CUDA there.
std::string unchecked_part(const NodeEvidence& evidence, bool needs_cuda) {
  for (const Gap& gap : evidence.report.unchecked) {
    // A long-running node's log always loses its start, and a fault that lived in it needs a reboot or a
    // test.
    if (gap.area == "kernel-log" && evidence.snapshot.kernel_log.known()) continue;
    if (layer_of(gap) <= Layer::driver && (needs_cuda || gap.area != "cuda"))
      return fmt::format("{} was not checked: {}", gap.area, gap.reason);
  }
  return evidence.snapshot.driver.answered() ? "" : "the driver did not answer";
}

}  // namespace

std::string find_brief_silence(const DriverState& driver, Seconds max_silence) {
  std::string brief;
  for (const DriverFault& fault : driver.faults()) {
    const bool has_lasted =
        fault.kind == FaultKind::hung && fault.silent_seconds >= whole_seconds(to_duration(max_silence));
    if (has_lasted || fault.unkillable || fault.kind == FaultKind::crashed || fault.is_error(nvml::kTimeout))
      return {};
    if (fault.is_silence() && brief.empty()) brief = describe(fault);
  }
  return brief;
}

std::optional<DrainReason> fault_in(const NodeEvidence& evidence) {
  if (const Strings tests = failed_tests(evidence); evidence.check && !tests.empty())
    return DrainReason{.tests = tests,
                       .level = evidence.check->level,
                       .floors = missed_floors(*evidence.check),
                       .text = evidence.check->reason};
  for (const Finding& finding : evidence.report.findings) {
    if (!drains_node(evidence, finding)) continue;
    const std::string where =
        finding.subjects.empty() ? "" : fmt::format(" ({})", join_some(finding.subjects));
    return DrainReason{.finding = finding.id, .text = finding.summary + where};
  }
  return std::nullopt;
}

bool has_fault_on(const NodeEvidence& evidence, const Strings& addresses) {
  const auto is_another_gpu = [&](const std::string& subject) {
    return !addresses.empty() && !has(addresses, subject) &&
           std::ranges::count(evidence.snapshot.pci->gpus, subject, &PciDevice::address) > 0;
  };
  return std::ranges::any_of(evidence.report.findings, [&](const Finding& finding) {
    const auto is_hit = [&](const std::string& subject) {
      return finding.is_fully_about(subject) && !is_another_gpu(subject);
    };
    return drains_node(evidence, finding) &&
           (finding.subjects.empty() || std::ranges::any_of(finding.subjects, is_hit));
  });
}

std::string doubt_in(const NodeEvidence& evidence) {
  if (!evidence.brief_silence.empty()) return evidence.brief_silence;
  if (!evidence.not_tested.empty()) return evidence.not_tested;
  const CheckStatus tests = evidence.check ? evidence.check->status : CheckStatus::skipped;
  if (evidence.check &&
      (tests == CheckStatus::unknown || (tests == CheckStatus::failed && !evidence.check->busy)))
    return evidence.check->reason;
  if (const Gaps& lost = evidence.snapshot.lost_workers; !lost.empty())
    return fmt::format("{} was not checked: {}", lost.front().area, lost.front().reason);
  if (evidence.report.verdict != Verdict::unknown && evidence.snapshot.driver.answered()) return {};
  return unchecked_part(evidence, false);
}

std::string why_not_resume(const NodeEvidence& evidence, const DrainReason& held, const SlurmNode& node) {
  for (const std::string& state : node.states) {
    if (has({"DOWN", "FAIL", "INVALID_REG"}, state) || state.starts_with("REBOOT") ||
        state.starts_with("POWER"))
      return "Slurm also has it as " + state;
  }
  if (std::string doubt = doubt_in(evidence); !doubt.empty()) return doubt;
  const bool needs_cuda = held.finding.starts_with("uvm-") || held.finding.starts_with("cuda-");
  if (std::string gap = unchecked_part(evidence, needs_cuda); !gap.empty()) return gap;
  if (!held.tests.empty()) {
    std::string flags;
    bool has_floors = true;
    for (const std::string& floor : held.floors) {
      flags += floor == "baseline" ? " --baseline FILE" : fmt::format(" --min {}=VALUE", floor);
      has_floors = has_floors && has(evidence.floors, floor);
    }
    if (has_floors && passed_everywhere(evidence, held.tests, held.level)) return {};
    return fmt::format("`gpunode slurm check {} --level {}{}` has to pass on every GPU",
                       join(held.tests, " "), name_of(held.level), flags);
  }
  const bool rebooted = node.reason_time && evidence.snapshot.system->boot_time > *node.reason_time;
  if (!is_fleeting(held.finding) || rebooted ||
      passed_everywhere(evidence, {"cuda", "memory"}, CheckLevel::quick))
    return {};
  return "it has to be rebooted, or `gpunode slurm check cuda memory` has to pass on every GPU";
}

}  // namespace gpunode
