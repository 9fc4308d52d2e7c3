#include "slurm/hook.h"

#include <algorithm>

#include "base/format.h"
#include "slurm/background.h"
#include "slurm/drain.h"
#include "slurm/job_gpus.h"
#include "slurm/job_leftovers.h"
#include "slurm/node_hook.h"
#include "slurm/repair_hook.h"

namespace gpunode {
namespace {

// Slurm is called only after a fault: a large job starts on thousands of nodes at once.
SlurmOutcome judge_for_job(HookScan& scan) {
  const SlurmRequest& request = scan.request;
  NodeEvidence& evidence = scan.evidence;
  const Result<JobGpus> gpus =
      find_job_gpus(evidence.snapshot, request.job_gpus, request.job_visible_devices);
  const Strings addresses = gpus ? gpus->addresses : Strings();
  const std::optional<DrainReason> leftover =
      leftover_in(evidence, addresses, request.hook == SlurmHook::epilog ? request.check.own_slurm_job : "");
  const bool is_hit = leftover || has_fault_on(evidence, addresses);
  if (request.run_tests && !is_hit) {
    if (gpus) scan.test(gpus->uuids);
    if (!gpus) evidence.not_tested = "the job's GPUs are not known: " + gpus.error().message;
  }
  std::optional<DrainReason> fault = fault_in(evidence);
  if (!fault) fault = leftover;
  if (!fault) return scan.without_fault();
  SlurmOutcome outcome = drain_node(scan, *fault, request.scontrol.show());
  if (!is_hit && fault->tests.empty()) {
    outcome.status = scan.without_fault().status;
    outcome.message += "; the job's own GPUs are not affected";
  }
  return outcome;
}

SlurmOutcome run_job_hook(HookScan& scan) {
  const std::string ended = scan.request.ends_leftovers ? end_job_leftovers(scan) : "";
  SlurmOutcome outcome = judge_for_job(scan);
  outcome.message += ended;
  return outcome;
}

// What a pass leaves open.
std::string remarks_on_pass(const NodeEvidence& evidence) {
  Strings warnings;
  for (const Finding& finding : evidence.report.findings) {
    if (finding.severity == Severity::warning && finding.effect.impact != Impact::workload)
      add_once(warnings, finding.id);
  }
  std::string text = warnings.empty() ? "" : "; warnings: " + join(warnings);
  if (!evidence.health.unchecked.empty()) text += "; not checked: " + evidence.health.unchecked_areas();
  return text;
}

// Returns what to add to the hook's message.
std::string go_on_in_background(const HookScan& scan, const SlurmOutcome& outcome) {
  const SlurmRequest& request = scan.request;
  if (request.in_background || request.dry_run || request.hook == SlurmHook::repair) return {};
  std::string text;
  if (outcome.status == CheckStatus::unknown && scan.evidence.is_briefly_silent) {
    const Result<void> started = start_background_look(request, scan.time_to_wait_out_silence());
    text = started ? fmt::format(
                         "; a longer look goes on in the background, and drains the node if a silence lasts "
                         "{:.0f} s",
                         request.max_silence.count())
                   : "; a longer look could not be started: " + started.error().message;
  }
  if (request.starts_repair && scan.is_held && outcome.action != SlurmAction::resumed) {
    const Result<void> started = start_background_repair(request);
    text += started ? "; `slurm repair` runs in the background"
                    : "; `slurm repair` could not be started: " + started.error().message;
  }
  return text;
}

}  // namespace

SlurmOutcome run_slurm_hook(const SlurmRequest& request) {
  const bool is_for_job = request.hook == SlurmHook::prolog || request.hook == SlurmHook::epilog;
  if (is_for_job && words(request.job_gpus, ", ").empty()) return {.message = "the job has no GPU"};
  const Result<std::vector<UniqueFd>> locks = is_for_job ? std::vector<UniqueFd>() : take_hook_locks(request);
  // A check that was asked for and not made must not look like a pass.
  if (!locks)
    return {.status = request.hook == SlurmHook::check ? CheckStatus::unknown : CheckStatus::skipped,
            .message = locks.error().message};

  HookScan scan(request);
  SlurmOutcome outcome = is_for_job                          ? run_job_hook(scan)
                         : request.hook == SlurmHook::repair ? run_repair_hook(scan)
                                                             : run_node_hook(scan);
  if (outcome.status == CheckStatus::passed) outcome.message += remarks_on_pass(scan.evidence);
  outcome.message += go_on_in_background(scan, outcome);
  if (outcome.status != CheckStatus::skipped || scan.evidence.check)
    outcome.evidence = std::move(scan.evidence);
  return outcome;
}

}  // namespace gpunode
