#include "slurm/node_hook.h"

#include <algorithm>

#include "slurm/drain.h"

namespace gpunode {
namespace {

constexpr int64_t kMostClockSkewSeconds = 60;
constexpr Seconds kLeastToAcceptReset{60};

// Where only gpunode's memory still holds such a fault, passing tests have always ended it.
bool logs_ask_for_reboot(const NodeEvidence& evidence) {
  Snapshot logged = evidence.snapshot;
  logged.remembered_faults.clear();
  return std::ranges::any_of(assess(logged, diagnose(logged)).faults,
                             [](const Fault& fault) { return fault.effect.cure == Cure::reboot; });
}

// A reset leaves no message, so a person's `slurm check` on a node that gpunode has drained stands for one.
// Cron's does not, and neither does a check in a job.
bool may_accept_reset(const HookScan& scan) {
  const SlurmRequest& request = scan.request;
  const Strings& tests = request.check.tests;
  return request.hook == SlurmHook::check && scan.is_held && !request.only_if_drained &&
         request.check.own_slurm_job.empty() && scan.time_left() >= kLeastToAcceptReset &&
         (tests.empty() || (has(tests, "cuda") && has(tests, "memory"))) && fault_in(scan.evidence) &&
         !logs_ask_for_reboot(scan.evidence);
}

std::optional<RepairOutcome> accept_reset(HookScan& scan) {
  RepairRequest request = scan.request.for_repair();
  request.rules.already_reset = true;
  Result<RepairOutcome> outcome = run_repair(request);
  if (!outcome || outcome->plan.repairs.empty()) return std::nullopt;
  scan.look();
  return std::move(*outcome);
}

SlurmOutcome settle_node(HookScan& scan, const SlurmNode& before, const std::optional<DrainReason>& held) {
  const SlurmRequest& request = scan.request;
  const NodeEvidence& evidence = scan.evidence;
  if (const auto fault = fault_in(evidence))
    return drain_node(scan, *fault, request.run_tests ? request.scontrol.show() : before);
  if (request.run_tests) scan.test({});
  // Tests can bring a fault out, and the first look may be older than the drain.
  const bool looks_again = (held || request.run_tests) && scan.can_look_again();
  if (looks_again) scan.look();
  if (const auto fault = fault_in(evidence)) return drain_node(scan, *fault, request.scontrol.show());
  if (!held) {
    SlurmOutcome outcome = scan.without_fault();
    if (!before.is_out_of_service()) return outcome;
    outcome.action = SlurmAction::kept;
    outcome.message += "; left as it is, with another's reason: " + before.reason;
    return outcome;
  }
  // A driver that starts slowly leaves time for one look only, which will do if the drain is much older.
  const bool is_up_to_date =
      looks_again || (!request.run_tests && before.reason_time &&
                      *before.reason_time + kMostClockSkewSeconds < evidence.snapshot.system->now);
  return is_up_to_date ? resume_node(scan, before, *held)
                       : keep_drained(scan, "no time was left to look again");
}

}  // namespace

SlurmOutcome run_node_hook(HookScan& scan) {
  const Result<SlurmNode> before = scan.request.scontrol.show();
  if (!before) return without_slurm(scan, before.error());
  if (!before->has_gpus) return {.message = "Slurm gives this node no GPU"};
  const std::optional<DrainReason> held = own_drain(*before);
  scan.is_held = held.has_value();
  if (scan.request.only_if_drained && !held) return {.message = "gpunode has not drained this node"};

  std::optional<RepairOutcome> accepted = may_accept_reset(scan) ? accept_reset(scan) : std::nullopt;
  SlurmOutcome outcome = settle_node(scan, *before, held);
  if (accepted && accepted->plan.status() != RepairStatus::repaired)
    outcome.message += "; " + (accepted->plan.status() == RepairStatus::planned
                                   ? "a passed test would count as the end of that fault"
                                   : accepted->plan.reason());
  outcome.repair = std::move(accepted);
  return outcome;
}

}  // namespace gpunode
