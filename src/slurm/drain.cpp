#include "slurm/drain.h"

#include "base/format.h"
#include "diagnose/node.h"

namespace gpunode {

SlurmOutcome drain_node(HookScan& scan, const DrainReason& fault, const Result<SlurmNode>& node) {
  std::string reason = to_text(fault);
  const auto outcome = [&](SlurmAction action, const std::string& what) {
    return SlurmOutcome{.status = CheckStatus::failed, .action = action, .message = what + ": " + reason};
  };
  if (!node) return outcome(SlurmAction::failed, fmt::format("not drained ({})", node.error().message));
  if (const std::optional<DrainReason> held = own_drain(*node)) {
    const std::optional<DrainReason> revised = revise_reason(*held, fault);
    // A fault that outlasts a reboot is dated anew, or that reboot would later pass for its cure.
    const bool outlasted =
        fault.clears_by() == ClearsBy::test && was_rebooted(*scan.evidence.snapshot.system, *held, *node);
    if (!revised && !outlasted) return outcome(SlurmAction::kept, "stays drained");
    DrainReason dated = revised.value_or(*held);
    if (dated.tests.empty()) dated.boot = fault.boot;
    dated.progress = held->progress;
    reason = to_text(dated);
  } else if (node->is_out_of_service()) {
    return outcome(SlurmAction::kept, fmt::format("left as it is, with another's reason ({})", node->reason));
  }
  if (scan.request.dry_run) return outcome(SlurmAction::none, "would drain");
  // A node in service can have a reason too, such as a planned reboot's. It is not ours to replace.
  const bool has_note = !node->reason.empty() && !parse_drain_reason(node->reason);
  const Result<void> drained = scan.request.scontrol.drain(has_note ? node->reason : reason);
  if (!drained) return outcome(SlurmAction::failed, fmt::format("not drained ({})", drained.error().message));
  scan.is_held = !has_note;
  return outcome(SlurmAction::drained, "drained");
}

SlurmOutcome resume_node(HookScan& scan, const SlurmNode& before, const DrainReason& held) {
  if (const std::string obstacle = why_not_resume(scan.evidence, held, before); !obstacle.empty())
    return keep_drained(scan, obstacle);
  const Scontrol& scontrol = scan.request.scontrol;
  const Result<SlurmNode> now = scontrol.show();
  if (!now) return without_slurm(scan, now.error());
  if (now->reason != before.reason || now->reason_time != before.reason_time)
    return {.action = SlurmAction::kept, .message = "left as it is: its reason has changed meanwhile"};
  if (const std::string obstacle = why_slurm_holds(*now, held); !obstacle.empty())
    return keep_drained(scan, obstacle);

  // A test that the fault does not call for may have had no result.
  SlurmOutcome outcome = scan.without_fault();
  const std::string rest = outcome.status == CheckStatus::passed ? "" : "; " + outcome.message;
  outcome.message = (scan.request.dry_run ? "would resume from " : "resumed from ") + before.reason + rest;
  if (scan.request.dry_run) return outcome;
  const Result<void> resumed = has(now->states, "DOWN") ? scontrol.resume() : scontrol.undrain();
  if (!resumed) return without_slurm(scan, resumed.error());
  outcome.action = SlurmAction::resumed;
  return outcome;
}

SlurmOutcome keep_drained(const HookScan& scan, const std::string& obstacle) {
  const SlurmOutcome found = scan.without_fault();
  const bool says_more = found.status != CheckStatus::passed && !contains(found.message, obstacle);
  return {.status = found.status,
          .action = SlurmAction::kept,
          .message = fmt::format("stays drained: {}{}", obstacle, says_more ? "; " + found.message : "")};
}

SlurmOutcome without_slurm(HookScan& scan, const Error& error) {
  const std::optional<DrainReason> fault = fault_in(scan.evidence);
  // Without Slurm's word, a node with no GPU may be meant to have none.
  if (fault && Node(scan.evidence.snapshot).may_have_gpus()) return drain_node(scan, *fault, fail(error));
  return {.status = CheckStatus::unknown, .action = SlurmAction::failed, .message = error.message};
}

}  // namespace gpunode
