#include "slurm/repair_hook.h"

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <thread>
#include <utility>

#include "base/format.h"
#include "slurm/drain.h"
#include "slurm/node_hook.h"

namespace gpunode {
namespace {

// How often, a second apart, a node counts again while others that marked themselves with it step back.
constexpr int kMostRecounts = 5;

// Why the node cannot be worked on now; "" if it can.
std::string why_not_idle(const SlurmNode& node, const DrainReason& held) {
  if (std::string obstacle = why_slurm_holds(node, held); !obstacle.empty()) return obstacle;
  if (has(node.states, "MAINTENANCE")) return "it is in a maintenance reservation";
  const bool has_no_job = has(node.states, "IDLE") || has(node.states, "DOWN");
  return has_no_job && !has(node.states, "COMPLETING") ? "" : "its jobs have to end first";
}

class SlurmLadder {
 public:
  SlurmLadder(HookScan& scan, DrainReason held) : scan_(&scan), held_(std::move(held)) {}

  // `scanned` is what the health program's rules made of the node.
  SlurmOutcome run(const SlurmNode& node, SlurmOutcome scanned) {
    if (std::ranges::any_of(node.states, [](const std::string& one) { return one.starts_with("REBOOT"); }))
      return kept("Slurm is about to reboot it, or waits for it to return");
    // A mark would change the reason's time, so there is none until the fault has settled.
    const int64_t age = std::max<int64_t>(0, std::time(nullptr) - node.reason_time.value_or(0));
    if (held_.progress.stage == DrainStage::none && std::cmp_less(age, settings().settle_seconds))
      return kept(fmt::format("its repair starts once the drain is {} s old", settings().settle_seconds));
    if (const std::string obstacle = why_not_idle(node, held_); !obstacle.empty())
      return stop(DrainStage::waiting, obstacle);

    RepairRequest request = scan_->request.for_repair();
    request.before_step = [this](const RepairStep& step) { return admit(step); };
    request.reboot = [this] { return reboot(); };
    Result<RepairOutcome> repair = run_repair(request);
    if (!repair) return stop(DrainStage::waiting, repair.error().message);
    SlurmOutcome outcome = conclude(*repair, node, std::move(scanned));
    outcome.repair = std::move(*repair);
    return outcome;
  }

 private:
  [[nodiscard]] const Scontrol& scontrol() const { return scan_->request.scontrol; }
  [[nodiscard]] const SlurmRepairSettings& settings() const { return scan_->request.repair; }

  static SlurmOutcome kept(const std::string& why) {
    return {.status = CheckStatus::failed, .action = SlurmAction::kept, .message = "stays drained: " + why};
  }

  // Fails if a person has resumed the node or edited its reason.
  [[nodiscard]] Result<SlurmNode> show_if_still_held() const {
    Result<SlurmNode> node = scontrol().show();
    if (!node) return node;
    const std::optional<DrainReason> now = own_drain(*node);
    if (now && to_text(*now) == to_text(held_)) return node;
    return fail("the repair is cancelled, since the node was resumed or its reason was changed", ECANCELED);
  }

  Result<void> mark(DrainStage stage, const std::string& note) {
    DrainReason marked = held_;
    marked.progress.stage = stage;
    marked.progress.note = note;
    if (scan_->request.dry_run || to_text(marked) == to_text(held_)) return {};
    return show_if_still_held()
        .and_then([&](const SlurmNode& /*node*/) { return scontrol().drain(to_text(marked)); })
        .map([&] { held_ = marked; });
  }

  static SlurmOutcome given_up(const Error& error) {
    return {.status = CheckStatus::failed,
            .action = error.code == ECANCELED ? SlurmAction::none : SlurmAction::failed,
            .message = error.message};
  }

  SlurmOutcome stop(DrainStage stage, const std::string& note) {
    const Result<void> marked = mark(stage, note);
    return marked ? kept(fmt::format("{}: {}", stage, note)) : given_up(marked.error());
  }

  // The breaker counts the nodes on which something was tried in vain.
  SlurmOutcome leave_to_person(const std::string& note) {
    const bool was_tried = held_.progress.is_under_way() || held_.progress.stage == DrainStage::failed;
    return stop(was_tried ? DrainStage::failed : DrainStage::needs_person, note);
  }

  // It marks the node at once, since another may be waiting for its place in the budget.
  Result<void> refuse(DrainStage stage, const std::string& note) {
    refusal_ = stop(stage, note);
    return fail(note);
  }

  [[nodiscard]] Result<Clearance> ask_cluster() const {
    return scontrol().show_all().map([&](const std::vector<SlurmNode>& nodes) {
      return find_clearance(nodes, scontrol().node, held_.finding, settings().budget);
    });
  }

  // Slurm cannot compare and swap. But of two nodes that each mark and then count, one sees the other.
  Result<void> take_place_in_budget(const std::string& note) {
    Result<Clearance> clearance = ask_cluster();
    if (clearance && clearance->obstacle.empty()) {
      clearance = mark(DrainStage::repairing, note).and_then([&] { return ask_cluster(); });
      for (int count = 0; count < kMostRecounts && clearance && clearance->has_priority; ++count) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        clearance = ask_cluster();
      }
    }
    if (!clearance) return fail(clearance.error());
    if (!clearance->obstacle.empty()) return refuse(DrainStage::waiting, clearance->obstacle);
    return show_if_still_held().map([](const SlurmNode& /*node*/) {});
  }

  // Neither the budget nor the breaker holds a test up.
  Result<void> admit(const RepairStep& step) {
    const Result<void> admitted = show_if_still_held().and_then([&](const SlurmNode& node) {
      if (const std::string obstacle = why_not_idle(node, held_); !obstacle.empty())
        return refuse(DrainStage::waiting, obstacle);
      // A node without a disk has forgotten its incidents by now.
      if (step.action == ActionKind::reboot && held_.progress.has_rebooted)
        return refuse(DrainStage::failed, "a reboot did not cure it");
      return step.action == ActionKind::test ? mark(DrainStage::repairing, step.summary)
                                             : take_place_in_budget(step.summary);
    });
    if (!admitted && !refusal_) refusal_ = given_up(admitted.error());
    return admitted;
  }

  Result<void> reboot() {
    DrainReason marked = held_;
    marked.progress = {.stage = DrainStage::rebooting, .has_rebooted = true};
    return scontrol().reboot(to_text(marked)).map([&] { held_ = marked; });
  }

  // The node has recorded a reboot in this boot, and Slurm had none in hand when this run began.
  SlurmOutcome follow_reboot(const RepairOutcome& repair, const SlurmNode& node) {
    const DrainProgress& progress = held_.progress;
    if (progress.stage == DrainStage::rebooting && (!repair.steps.empty() || has(node.states, "DOWN")))
      return kept("Slurm has been told to reboot it; it is tested afterwards");
    if (progress.stage != DrainStage::repairing || progress.has_rebooted || !settings().rules.may_reboot)
      return stop(DrainStage::needs_person, "its reboot was cancelled; reboot it, and it is tested");
    if (scan_->request.dry_run) return kept("would reboot it");
    // An earlier run was killed before Slurm heard of it.
    const Result<void> asked =
        admit({.action = ActionKind::reboot, .summary = progress.note}).and_then([&] { return reboot(); });
    return asked ? kept("Slurm has been told to reboot it; it is tested afterwards")
                 : refusal_.value_or(given_up(asked.error()));
  }

  // No GPU is left to repair, so the rules for any drain decide. They may still ask for a test.
  SlurmOutcome return_to_service(bool has_changed, SlurmOutcome outcome) {
    if (has_changed) {
      scan_->look();
      outcome = run_node_hook(*scan_);
    }
    if (outcome.action == SlurmAction::kept && outcome.status == CheckStatus::passed && held_.needs_test()) {
      if (scan_->request.dry_run) return kept("would test every GPU");
      const Result<void> admitted = admit({.action = ActionKind::test, .summary = "Test every GPU."});
      if (!admitted) return refusal_.value_or(given_up(admitted.error()));
      scan_->request.run_tests = true;
      outcome = run_node_hook(*scan_);
    }
    const Result<SlurmNode> node = scontrol().show();
    const std::optional<DrainReason> held = node ? own_drain(*node) : std::nullopt;
    if (!held || outcome.action == SlurmAction::failed) return outcome;
    held_ = *held;
    if (outcome.status == CheckStatus::failed || !held_.tests.empty())
      return leave_to_person("no reset or reboot is known to cure this");
    const std::string obstacle = why_not_resume(scan_->evidence, held_, *node);
    return obstacle.empty() ? outcome : stop(DrainStage::waiting, obstacle);
  }

  SlurmOutcome conclude(const RepairOutcome& repair, const SlurmNode& node, SlurmOutcome scanned) {
    if (refusal_)
      return held_.progress.is_under_way() && refusal_->action == SlurmAction::kept
                 ? stop(DrainStage::waiting, repair.plan.reason())
                 : *refusal_;
    const RepairPlan& plan = repair.plan;
    const auto lacks_leave = [&](const GpuRepair& one) { return !one.is_allowed_by(settings().rules); };
    switch (plan.status()) {
      case RepairStatus::nothing_to_do:
      case RepairStatus::repaired:
        return return_to_service(!repair.steps.empty(), std::move(scanned));
      case RepairStatus::planned:
        return rehearse(repair);
      case RepairStatus::rebooting:
        return follow_reboot(repair, node);
      case RepairStatus::blocked:
        if (std::ranges::none_of(plan.repairs, lacks_leave)) return stop(DrainStage::waiting, plan.reason());
        break;
      case RepairStatus::needs_person:
      case RepairStatus::failed:
        break;
    }
    return leave_to_person(plan.reason());
  }

  // Only a dry run leaves steps planned.
  [[nodiscard]] SlurmOutcome rehearse(const RepairOutcome& repair) const {
    const Result<Clearance> clearance =
        repair.plan.next_action() == RepairAction::test ? Clearance() : ask_cluster();
    if (!clearance) return given_up(clearance.error());
    if (!clearance->obstacle.empty()) return kept("would wait: " + clearance->obstacle);
    Strings steps;
    for (const RepairStep& step : repair.steps) steps.push_back(step.summary);
    return kept("would do this: " + join(steps, " "));
  }

  HookScan* scan_;
  DrainReason held_;                     // as Slurm has it, unless someone has changed it
  std::optional<SlurmOutcome> refusal_;  // why a step was not admitted
};

}  // namespace

SlurmOutcome run_repair_hook(HookScan& scan) {
  SlurmOutcome scanned = run_node_hook(scan);
  if (!scan.is_held || (scanned.action != SlurmAction::drained && scanned.action != SlurmAction::kept))
    return scanned;
  const Result<SlurmNode> node = scan.request.scontrol.show();
  if (!node) return without_slurm(scan, node.error());
  const std::optional<DrainReason> held = own_drain(*node);
  return held ? SlurmLadder(scan, *held).run(*node, std::move(scanned)) : scanned;
}

}  // namespace gpunode
