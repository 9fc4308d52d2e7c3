#include "slurm/hook_scan.h"

#include <algorithm>
#include <utility>

#include "health/remembering.h"
#include "history/checks.h"
#include "slurm/ended_job.h"

namespace gpunode {
namespace {

constexpr Seconds kLeastForDoctor{10};
constexpr Seconds kLeastForTests{5};
// To read the node's state and to change it, and for late workers to die.
constexpr Seconds kKeptForSlurm = 2 * Scontrol::kPatience + std::chrono::seconds(1);

}  // namespace

HookScan::HookScan(SlurmRequest asked) : request(std::move(asked)) {
  for (const auto& [figure, minimum] : request.check.minimums) evidence.floors.push_back(figure);
  if (request.check.baseline) evidence.floors.emplace_back("baseline");
  look();
  if (request.check.root == "/" && evidence.snapshot.slurm->configured_gpus)
    request.scontrol.slurm_conf = evidence.snapshot.slurm->slurm_conf;
}

CollectRequest HookScan::patient_look() const {
  return {.root = request.check.root,
          .driver_root = request.check.driver_root,
          .silence_of_a_hang = to_duration(request.max_silence),
          .policy = request.policy};
}

Seconds HookScan::time_left() const { return request.timeout - (Clock::now() - start_) - kKeptForSlurm; }

bool HookScan::can_look_again() const {
  return time_left() >= std::max(kLeastForDoctor, time_of_a_look_ * 1.25) && !evidence.is_briefly_silent;
}

Seconds HookScan::time_to_wait_out_silence() const {
  return 2 * patient_look().longest_time() + 2 * kKeptForSlurm;
}

void HookScan::look() {
  const Clock::time_point start = Clock::now();
  CollectRequest look = patient_look();
  if (time_left() < look.longest_time()) look.timeout = std::max(time_left(), kLeastForDoctor);
  evidence.snapshot = collect(look);
  evidence.report = diagnose(evidence.snapshot);
  evidence.health = assess(evidence.snapshot, evidence.report, request.max_silence);
  evidence.is_briefly_silent = !find_brief_silence(evidence.snapshot, request.max_silence).empty();
  if (!request.dry_run)
    remember_on_node(request.check.root, evidence.snapshot, evidence.health,
                     tenancy_of_ended_job(request, evidence.snapshot));
  time_of_a_look_ = Clock::now() - start;
}

void HookScan::test(const Strings& gpus) {
  if (evidence.is_briefly_silent) return;
  if (time_left() < kLeastForTests) {
    evidence.not_tested = "no time was left for the tests";
    return;
  }
  CheckRequest check = request.check;
  check.gpus = gpus;
  check.timeout = time_left();
  if (Result<CheckReport> report = run_checks(check)) {
    if (!request.dry_run) record_checks(check.root, *report);
    evidence.check = std::move(*report);
  } else {
    evidence.not_tested = report.error().message;
  }
}

SlurmOutcome HookScan::without_fault() const {
  if (const std::string doubt = doubt_in(evidence); !doubt.empty())
    return {.status = CheckStatus::unknown, .message = "could not tell: " + doubt};
  if (!evidence.check) return {.status = CheckStatus::passed, .message = "no fault found"};
  if (evidence.check->status == CheckStatus::passed)
    return {.status = CheckStatus::passed, .message = evidence.check->reason};
  return {.message = "tests skipped: " + evidence.check->reason};
}

}  // namespace gpunode
