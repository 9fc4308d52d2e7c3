#include "slurm/hook.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/worker.h"
#include "diagnose/node.h"
#include "health/remembering.h"
#include "slurm/background_look.h"
#include "slurm/job_gpus.h"
#include "snapshot/collect.h"
#include "snapshot/fault_memory.h"

namespace gpunode {
namespace {

constexpr Seconds kLeastForDoctor{10};
constexpr Seconds kLeastForTests{5};
constexpr int64_t kMostClockSkewSeconds = 60;
// To read the node's state and to change it, and for late workers to die.
constexpr Seconds kKeptForSlurm = 2 * Scontrol::kPatience + std::chrono::seconds(1);

class HookRun {
 public:
  explicit HookRun(const SlurmRequest& request) : request_(&request), scontrol_(request.scontrol) {
    for (const auto& [figure, minimum] : request.check.minimums) evidence_.floors.push_back(figure);
    if (request.check.baseline) evidence_.floors.emplace_back("baseline");
  }

  SlurmOutcome run() {
    look();
    if (request_->check.root == "/" && evidence_.snapshot.slurm->configured_gpus)
      scontrol_.slurm_conf = evidence_.snapshot.slurm->slurm_conf;
    SlurmOutcome outcome = request_->job_gpus.empty() ? for_node() : for_job();
    if (outcome.status == CheckStatus::unknown && evidence_.is_briefly_silent)
      outcome.message += keep_looking();
    if (outcome.status == CheckStatus::passed) outcome.message += remarks();
    if (outcome.status != CheckStatus::skipped || evidence_.check) outcome.evidence = std::move(evidence_);
    return outcome;
  }

 private:
  [[nodiscard]] Seconds time_left() const {
    return request_->timeout - (Clock::now() - start_) - kKeptForSlurm;
  }

  // A look that waits a silence out.
  [[nodiscard]] CollectRequest patient_look() const {
    return {.root = request_->check.root,
            .driver_root = request_->check.driver_root,
            .silence_of_a_hang = to_duration(request_->max_silence),
            .policy = request_->policy};
  }

  void look() {
    const Clock::time_point start = Clock::now();
    CollectRequest look = patient_look();
    if (time_left() < look.longest_time()) look.timeout = std::max(time_left(), kLeastForDoctor);
    evidence_.snapshot = collect(look);
    if (has_cleared_faults_) evidence_.snapshot.remembered_faults.clear();
    judge(evidence_);
    if (!request_->dry_run) remember_on_node(request_->check.root, evidence_.snapshot, evidence_.health);
    time_of_a_look_ = Clock::now() - start;
  }

  void judge(NodeEvidence& evidence) const {
    evidence.report = diagnose(evidence.snapshot);
    evidence.health = assess(evidence.snapshot, evidence.report, request_->max_silence);
    evidence.is_briefly_silent = !find_brief_silence(evidence.snapshot, request_->max_silence).empty();
  }

  // Whether the node's only faults are those that gpunode remembers, and that its logs no longer hold.
  [[nodiscard]] bool has_only_remembered_faults() const {
    NodeEvidence present{.snapshot = evidence_.snapshot};
    present.snapshot.remembered_faults.clear();
    judge(present);
    return fault_in(evidence_) && !fault_in(present);
  }

  void clear_remembered_faults() {
    if (!request_->dry_run && !Host::open(request_->check.root).and_then(forget_faults)) return;
    has_cleared_faults_ = true;
    evidence_.snapshot.remembered_faults.clear();
    judge(evidence_);
  }

  // What a pass leaves open.
  [[nodiscard]] std::string remarks() const {
    Strings warnings;
    for (const Finding& finding : evidence_.report.findings) {
      if (finding.severity == Severity::warning && finding.effect.impact != Impact::workload)
        add_once(warnings, finding.id);
    }
    std::string text = warnings.empty() ? "" : "; warnings: " + join(warnings);
    if (!evidence_.health.unchecked.empty()) text += "; not checked: " + evidence_.health.unchecked_areas();
    return text;
  }

  // Returns what to add to the hook's message.
  [[nodiscard]] std::string keep_looking() const {
    if (request_->in_background || request_->dry_run) return {};
    const Result<void> started =
        start_background_look(*request_, 2 * patient_look().longest_time() + 2 * kKeptForSlurm);
    if (!started) return "; a longer look could not be started: " + started.error().message;
    return fmt::format(
        "; a longer look goes on in the background, and drains the node if a silence lasts {:.0f} s",
        request_->max_silence.count());
  }

  void test(const Strings& gpus) {
    if (evidence_.is_briefly_silent) return;
    if (time_left() < kLeastForTests) {
      evidence_.not_tested = "no time was left for the tests";
      return;
    }
    CheckRequest check = request_->check;
    check.gpus = gpus;
    check.timeout = time_left();
    if (Result<CheckReport> report = run_checks(check)) {
      evidence_.check = std::move(*report);
    } else {
      evidence_.not_tested = report.error().message;
    }
  }

  // Slurm is called only after a fault: a large job starts on thousands of nodes at once.
  SlurmOutcome for_job() {
    const Result<JobGpus> gpus =
        find_job_gpus(evidence_.snapshot, request_->job_gpus, request_->job_visible_devices);
    const bool is_hit = has_fault_on(evidence_, gpus ? gpus->addresses : Strings());
    if (request_->run_tests && !is_hit) {
      if (gpus) test(gpus->uuids);
      if (!gpus) evidence_.not_tested = "the job's GPUs are not known: " + gpus.error().message;
    }
    const std::optional<DrainReason> fault = fault_in(evidence_);
    if (!fault) return without_fault();
    SlurmOutcome outcome = drain(*fault, scontrol_.show());
    if (!is_hit && fault->tests.empty()) {
      outcome.status = without_fault().status;
      outcome.message += "; the job's own GPUs are not affected";
    }
    return outcome;
  }

  SlurmOutcome for_node() {
    const Result<SlurmNode> before = scontrol_.show();
    if (!before) return without_slurm(before.error());
    if (!before->has_gpus) return {.message = "Slurm gives this node no GPU"};
    const std::optional<DrainReason> held = own_drain(*before);
    if (request_->only_if_drained && !held) return {.message = "gpunode has not drained this node"};
    const bool tests_may_clear = request_->run_tests && has_only_remembered_faults();
    if (const auto fault = fault_in(evidence_); fault && !tests_may_clear) return drain(*fault, before);
    // Someone may be working on it.
    if (before->is_out_of_service() && !held)
      return {.action = SlurmAction::kept,
              .message = "left as it is, with another's reason: " + before->reason};

    if (request_->run_tests) test({});
    if (tests_may_clear && passed_clearing_tests(evidence_)) clear_remembered_faults();
    // Tests can bring a fault out, and the first look may be older than the drain.
    const bool looks_again = (held || request_->run_tests) &&
                             time_left() >= std::max(kLeastForDoctor, time_of_a_look_ * 1.25) &&
                             !evidence_.is_briefly_silent;
    if (looks_again) look();
    if (const auto fault = fault_in(evidence_)) return drain(*fault, scontrol_.show());
    if (!held) return without_fault();
    // A driver that starts slowly leaves time for one look only, which will do if the drain is much older.
    const bool is_up_to_date =
        looks_again || (!request_->run_tests && before->reason_time &&
                        *before->reason_time + kMostClockSkewSeconds < evidence_.snapshot.system->now);
    const std::string obstacle =
        is_up_to_date ? why_not_resume(evidence_, *held, *before) : "no time was left to look again";
    return obstacle.empty() ? resume(*before, *held) : keep_drained(obstacle);
  }

  static std::optional<DrainReason> own_drain(const SlurmNode& node) {
    return has(node.states, "DRAIN") ? parse_drain_reason(node.reason) : std::nullopt;
  }

  [[nodiscard]] SlurmOutcome without_fault() const {
    if (const std::string doubt = doubt_in(evidence_); !doubt.empty())
      return {.status = CheckStatus::unknown, .message = "could not tell: " + doubt};
    if (!evidence_.check) return {.status = CheckStatus::passed, .message = "no fault found"};
    if (evidence_.check->status == CheckStatus::passed)
      return {.status = CheckStatus::passed, .message = evidence_.check->reason};
    return {.message = "tests skipped: " + evidence_.check->reason};
  }

  [[nodiscard]] SlurmOutcome without_slurm(const Error& error) const {
    const std::optional<DrainReason> fault = fault_in(evidence_);
    // Without Slurm's word, a node with no GPU may be meant to have none.
    if (fault && Node(evidence_.snapshot).may_have_gpus()) return drain(*fault, fail(error));
    return {.status = CheckStatus::unknown, .action = SlurmAction::failed, .message = error.message};
  }

  [[nodiscard]] SlurmOutcome keep_drained(const std::string& obstacle) const {
    const SlurmOutcome found = without_fault();
    const bool was_skipped = found.status == CheckStatus::skipped;
    return {.status = found.status,
            .action = SlurmAction::kept,
            .message = fmt::format("stays drained: {}{}", obstacle, was_skipped ? "; " + found.message : "")};
  }

  [[nodiscard]] SlurmOutcome drain(const DrainReason& fault, const Result<SlurmNode>& node) const {
    const auto outcome = [](SlurmAction action, const std::string& what, const std::string& reason) {
      return SlurmOutcome{.status = CheckStatus::failed, .action = action, .message = what + ": " + reason};
    };
    std::string reason = to_text(fault);
    if (!node)
      return outcome(SlurmAction::failed, fmt::format("not drained ({})", node.error().message), reason);
    if (const std::optional<DrainReason> held = own_drain(*node)) {
      const std::optional<DrainReason> revised = revise_reason(*held, fault);
      // A fault that outlasts a reboot is dated anew, or that reboot would later pass for its cure.
      const bool outlasted =
          fault.clears_by() == ClearsBy::test && was_rebooted(*evidence_.snapshot.system, *held, *node);
      if (!revised && !outlasted) return outcome(SlurmAction::kept, "stays drained", reason);
      DrainReason dated = revised.value_or(*held);
      if (dated.tests.empty()) dated.boot = fault.boot;
      reason = to_text(dated);
    } else if (node->is_out_of_service()) {
      return outcome(SlurmAction::kept,
                     fmt::format("left as it is, with another's reason ({})", node->reason), reason);
    }
    if (request_->dry_run) return outcome(SlurmAction::none, "would drain", reason);
    // A node in service can have a reason too, such as a planned reboot's. It is not ours to replace.
    const bool has_note = !node->reason.empty() && !parse_drain_reason(node->reason);
    const Result<void> drained = scontrol_.drain(has_note ? node->reason : reason);
    if (!drained)
      return outcome(SlurmAction::failed, fmt::format("not drained ({})", drained.error().message), reason);
    return outcome(SlurmAction::drained, "drained", reason);
  }

  [[nodiscard]] SlurmOutcome resume(const SlurmNode& before, const DrainReason& held) const {
    const Result<SlurmNode> now = scontrol_.show();
    if (!now) return without_slurm(now.error());
    if (now->reason != before.reason || now->reason_time != before.reason_time)
      return {.action = SlurmAction::kept, .message = "left as it is: its reason has changed meanwhile"};
    if (const std::string obstacle = why_not_resume(evidence_, held, *now); !obstacle.empty())
      return keep_drained(obstacle);
    if (request_->dry_run)
      return {.status = CheckStatus::passed, .message = "would resume from " + before.reason};
    if (const Result<void> resumed = scontrol_.undrain(); !resumed) return without_slurm(resumed.error());
    return {.status = CheckStatus::passed,
            .action = SlurmAction::resumed,
            .message = "resumed from " + before.reason};
  }

  const SlurmRequest* request_;
  Scontrol scontrol_;
  Clock::time_point start_ = Clock::now();
  Seconds time_of_a_look_{};
  NodeEvidence evidence_;
  bool has_cleared_faults_ = false;
};

}  // namespace

SlurmOutcome run_slurm_hook(const SlurmRequest& request) {
  const bool is_for_job = request.hook == SlurmHook::prolog || request.hook == SlurmHook::epilog;
  if (is_for_job && words(request.job_gpus, ", ").empty()) return {.message = "the job has no GPU"};
  const Result<UniqueFd> lock =
      request.in_background ? become_background_look(request.check.root) : UniqueFd();
  if (!lock) return {.message = lock.error().message};
  return HookRun(request).run();
}

}  // namespace gpunode
