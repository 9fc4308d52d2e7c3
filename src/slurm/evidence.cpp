#include "slurm/evidence.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/usage.h"
#include "host/boot.h"

namespace gpunode {
namespace {

// Jobs that use no container runtime do not suffer from its faults.
bool drains_node(const Fault& fault) {
  return fault.effect.stops == Stops::gpus || fault.effect.stops == Stops::slurm_jobs;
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

// Other tests do not count: an NCCL that cannot run says nothing about a GPU's memory.
bool passed_everywhere(const NodeEvidence& evidence, const Strings& tests, CheckLevel level) {
  if (!evidence.check || evidence.check->level < level) return false;
  const CheckReport& check = *evidence.check;
  const auto has_no_verdict = [&](const CheckResult& result) {
    return has(tests, result.test) && result.status == CheckStatus::unknown;
  };
  return std::ranges::none_of(check.results, has_no_verdict) &&
         std::ranges::all_of(tests, [&](const std::string& test) {
           return std::ranges::all_of(evidence.snapshot.driver.gpus,
                                      [&](const Gpu& gpu) { return passed_on(check, test, gpu); });
         });
}

// An incident closes only with passed tests.
bool was_repaired_since(const Snapshot& snapshot, const SlurmNode& node) {
  return std::ranges::any_of(*snapshot.incidents, [&](const Incident& incident) {
    return !incident.is_open() && incident.boot == boot_key(*snapshot.system) && node.reason_time &&
           incident.changed >= *node.reason_time;
  });
}

// A node that nobody has used since it booted may not have nvidia_uvm yet, so doctor cannot try CUDA there.
std::string unchecked_part(const NodeEvidence& evidence, bool needs_cuda) {
  for (const Gap& gap : evidence.health.unchecked) {
    // A long-running node's log always loses its start. A fault that was there needs a reboot or a test
    // anyway.
    if (gap.area == "kernel-log" && evidence.snapshot.kernel_log.known()) continue;
    if (needs_cuda || gap.area != "cuda") return fmt::format("{} was not checked: {}", gap.area, gap.reason);
  }
  return {};
}

std::string why_still_occupied(const NodeEvidence& evidence, const DrainReason& held) {
  if (held.finding != kLeftoverFinding) return {};
  const Snapshot& snapshot = evidence.snapshot;
  if (snapshot.users.is_unreadable()) return "the GPUs' processes were not read: " + snapshot.users.reason();
  Strings addresses;
  for (const Gpu& gpu : snapshot.driver.gpus) addresses.push_back(gpu.address);
  return leftover_in(evidence, addresses).value_or(DrainReason()).text;
}

}  // namespace

std::optional<DrainReason> fault_in(const NodeEvidence& evidence) {
  if (const Strings tests = failed_tests(evidence); evidence.check && !tests.empty())
    return DrainReason{.tests = tests,
                       .level = evidence.check->level,
                       .floors = missed_floors(*evidence.check),
                       .text = evidence.check->reason};
  const auto fault = std::ranges::find_if(evidence.health.faults, drains_node);
  if (fault == evidence.health.faults.end()) return std::nullopt;
  const Finding& finding = finding_of(*fault, evidence.report);
  const std::string where = finding.subjects.empty() ? "" : fmt::format(" ({})", join_some(finding.subjects));
  return DrainReason{.finding = finding.id,
                     .text = finding.summary + where,
                     .boot = boot_tag(evidence.snapshot.system->boot_id)};
}

bool has_fault_on(const NodeEvidence& evidence, const Strings& addresses) {
  return std::ranges::any_of(evidence.health.faults, [&](const Fault& fault) {
    // A fault that names no listed GPU may be that of a GPU which has left the bus, and was the job's.
    const bool may_hit_any = addresses.empty() || fault.is_node_wide || fault.gpus.empty();
    return drains_node(fault) && (may_hit_any || std::ranges::any_of(addresses, [&](const std::string& gpu) {
                                    return has(fault.gpus, gpu);
                                  }));
  });
}

std::optional<DrainReason> leftover_in(const NodeEvidence& evidence, const Strings& addresses,
                                       const std::string& job) {
  // A site's policy may tolerate it.
  if (evidence.snapshot.policy.treatment_of(std::string(kLeftoverFinding))) return std::nullopt;
  Strings names;
  for (const auto& [gpu, user, bytes] : find_orphans(find_usage(evidence.snapshot))) {
    if (!has(addresses, gpu->address) && (job.empty() || user->owner.slurm_job != job)) continue;
    names.push_back(fmt::format("{} (pid {}, user {}) of {} holds {}GPU {}", user->process.name,
                                user->process.pid, user->user, user->owner.label(),
                                bytes ? format_bytes(*bytes) + " of " : "", gpu->index));
  }
  if (names.empty()) return std::nullopt;
  return DrainReason{.finding = std::string(kLeftoverFinding), .text = join_some(names, 2)};
}

bool was_rebooted(const System& system, const DrainReason& held, const SlurmNode& node) {
  if (!held.boot.empty() && !system.boot_id.empty()) return held.boot != boot_tag(system.boot_id);
  // Only for a reason that names no boot, since a step of the clock moves the time of the boot too.
  return node.reason_time && system.boot_time > *node.reason_time;
}

std::string doubt_in(const NodeEvidence& evidence) {
  if (evidence.is_briefly_silent) return evidence.health.unknown_reason;
  if (!evidence.not_tested.empty()) return evidence.not_tested;
  const CheckStatus tests = evidence.check ? evidence.check->status : CheckStatus::skipped;
  if (evidence.check &&
      (tests == CheckStatus::unknown || (tests == CheckStatus::failed && !evidence.check->busy)))
    return evidence.check->reason;
  return evidence.health.unknown_reason;
}

std::string why_slurm_holds(const SlurmNode& node, const DrainReason& held) {
  for (const std::string& state : node.states) {
    if (has({"FAIL", "INVALID_REG"}, state) || state.starts_with("REBOOT") || state.starts_with("POWER") ||
        (state == "DOWN" && !held.progress.has_rebooted))
      return "Slurm also has it as " + state;
  }
  return {};
}

std::string why_not_resume(const NodeEvidence& evidence, const DrainReason& held, const SlurmNode& node) {
  if (std::string state = why_slurm_holds(node, held); !state.empty()) return state;
  if (!evidence.health.unknown_reason.empty()) return evidence.health.unknown_reason;
  if (evidence.check && evidence.check->status == CheckStatus::failed && !evidence.check->busy)
    return evidence.check->reason;
  const bool needs_cuda = held.clears_by() == ClearsBy::cuda_start;
  if (std::string gap = unchecked_part(evidence, needs_cuda); !gap.empty()) return gap;
  if (std::string use = why_still_occupied(evidence, held); !use.empty()) return use;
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
  if (!held.needs_test() || was_repaired_since(evidence.snapshot, node) ||
      passed_everywhere(evidence, {"cuda", "memory"}, CheckLevel::quick))
    return {};
  std::string tests = "`gpunode slurm check cuda memory` has to pass on every GPU";
  if (held.progress.has_rebooted) return tests;
  return was_rebooted(*evidence.snapshot.system, held, node) ? "" : "it has to be rebooted, or " + tests;
}

}  // namespace gpunode
