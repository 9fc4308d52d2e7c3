#include "controller/state_machine.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr int64_t kSecondsInDay = 86'400;
constexpr size_t kMostStartsInADay = 2;
// The node's own ladder allows no more. These hold even if its record is lost. A second reset is for a first
// that was interrupted.
constexpr int64_t kMostResetGrants = 2, kMostRebootGrants = 1, kMostTestGrants = 3;

class StateMachine {
 public:
  StateMachine(const WatchedNode& node, const ControllerRules& rules, const ClusterFacts& facts,
               const std::optional<EvictionProgress>& progress)
      : node_(&node),
        rules_(&rules),
        facts_(facts),
        progress_(progress ? &*progress : nullptr),
        report_(current_report(node, rules.agent_timeout, facts.now)),
        state_(node.state) {}

  Decision run() {
    if (node_->is_state_damaged) return {.state = state_};
    if (!state_.is_under_way()) {
      consider();
    } else if (!node_->is_cordoned) {
      let_go(RepairPhase::cancelled, "the node was uncordoned, which cancels its repair");
    } else if (!node_->stand_back.empty()) {
      state_.reason = "standing back: " + node_->stand_back;
    } else if (has_granted()) {
      follow_repair();
    } else {
      prepare();
    }
    return {.state = state_, .drain = drain_, .waits_for_room = waits_for_room_};
  }

 private:
  void enter(RepairPhase phase, std::string reason) {
    if (std::exchange(state_.phase, phase) != phase) state_.since = facts_.now;
    state_.reason = std::move(reason);
  }

  void let_go(RepairPhase phase, std::string reason) {
    state_.cordon = Cordon::none;
    state_.grants = {};
    enter(phase, std::move(reason));
  }

  // The node stays cordoned, and counts against the budget.
  void give_up(std::string reason) {
    if (state_.phase != RepairPhase::needs_person) state_.failed = facts_.now;
    enter(RepairPhase::needs_person, std::move(reason));
  }

  [[nodiscard]] bool has_granted() const { return !state_.grants.gpus.empty(); }
  [[nodiscard]] bool has_lasted(int64_t seconds) const { return facts_.now - state_.since >= seconds; }

  // The agent's next step, if the rules allow it.
  [[nodiscard]] RepairAction action() const {
    if (report_ == nullptr || report_->next.gpus.empty()) return RepairAction::none;
    const RepairAction next = report_->next.action;
    const bool is_allowed = next == RepairAction::reset ? rules_->may_reset
                            : next == RepairAction::reboot
                                ? rules_->may_reboot
                                : rules_->may_reset || rules_->may_reboot || has_granted();
    return is_allowed ? next : RepairAction::none;
  }

  [[nodiscard]] bool has_work() const {
    const auto may_be_there = [&](const auto& pod) { return !has(state_.cleared, pod.first); };
    return action() != RepairAction::none ||
           (rules_->may_evict && std::ranges::any_of(report_->pods, may_be_there));
  }

  // It never stops a test, unless that would take an eviction.
  [[nodiscard]] bool is_stopped_by_breaker() const {
    return facts_.is_breaker_open &&
           (action() != RepairAction::test || (!has_granted() && !report_->pods.empty()));
  }

  [[nodiscard]] std::string why_no_step() const {
    if (report_ == nullptr)
      return !node_->is_ready ? "the node is not ready"
                              : "its agent has not reported in this boot, or is down";
    if (report_->next.action != RepairAction::none)
      return fmt::format("it needs a {}, which the controller is not allowed to grant", report_->next.action);
    return report_->reason.empty() ? "its agent has no step to make" : report_->reason;
  }

  // No repair is under way.
  void consider() {
    if (report_ == nullptr) return;
    if (!concerns_controller(*report_)) {
      if (report_->unfit.empty() && report_->is_certain && state_.phase != RepairPhase::in_service)
        enter(RepairPhase::in_service, "the fault is gone");
      return;
    }
    if (state_.phase == RepairPhase::cancelled) return;
    if (std::exchange(state_.cause, report_->cause) != report_->cause ||
        state_.phase == RepairPhase::in_service)
      state_.opened = facts_.now;
    const auto is_old = [&](int64_t start) { return start <= facts_.now - kSecondsInDay; };
    if (!node_->stand_back.empty()) return enter(RepairPhase::waiting, "standing back: " + node_->stand_back);
    if (!has_work()) return enter(phase_without_work(), why_no_step());
    if (state_.starts.size() >= kMostStartsInADay && std::ranges::none_of(state_.starts, is_old))
      return enter(RepairPhase::needs_person, "it was taken out of service twice within a day");
    if (is_stopped_by_breaker()) return enter(RepairPhase::waiting, "the breaker is open");
    waits_for_room_ = !facts_.has_room;
    if (waits_for_room_) return enter(RepairPhase::waiting, "the budget is used up by other nodes");
    std::erase_if(state_.starts, is_old);
    state_.starts.push_back(facts_.now);
    state_.cordon = node_->is_cordoned ? Cordon::earlier : Cordon::ours;
    enter(RepairPhase::draining, describe_drain());
  }

  [[nodiscard]] RepairPhase phase_without_work() const {
    return report_->status == RepairStatus::needs_person ? RepairPhase::needs_person : RepairPhase::waiting;
  }

  // The node is cordoned, and nothing has been granted. So the cordon can go without a test: the agent keeps
  // an unfit GPU withdrawn.
  void prepare() {
    if (has_lasted(rules_->drain_timeout) && facts_.has_queue)
      return let_go(RepairPhase::waiting, "its drain is overdue, so other nodes go first");
    if (report_ == nullptr || (report_->unfit.empty() && !report_->is_certain))
      return enter(RepairPhase::draining, why_no_step());
    if (report_->unfit.empty()) return let_go(RepairPhase::in_service, "the fault is gone, with no repair");
    if (!has_work()) return let_go(phase_without_work(), why_no_step());
    if (is_stopped_by_breaker()) return let_go(RepairPhase::waiting, "the breaker is open");
    drain_and_grant();
  }

  void follow_repair() {
    const Grants& grants = state_.grants;
    if (shows_no_fault()) {
      if (report_->tested <= grants.tested_before)
        return give_up(
            "the fault is gone, but the node has no record of a test; run `gpunode check`, then uncordon it");
      state_.repaired = facts_.now;
      return let_go(RepairPhase::in_service, fmt::format("{} passed the tests", name_gpus(grants.gpus)));
    }
    if (action() == RepairAction::none) return await_report();
    if (report_->next == grants.last && state_.phase != RepairPhase::draining) return await_step();
    if (!is_repeat() && is_at_limit())
      return give_up(
          fmt::format("it asks for yet another {}, and has had all that one fault gets", action()));
    if (action() == RepairAction::test) return grant();
    if (is_stopped_by_breaker()) return enter(RepairPhase::waiting, "the breaker is open");
    drain_and_grant();
  }

  [[nodiscard]] bool shows_no_fault() const {
    return report_ != nullptr && report_->is_certain &&
           std::ranges::none_of(report_->unfit, [&](const std::string& gpu) {
             return gpu == kEveryGpu || has(state_.grants.gpus, gpu);
           });
  }

  // After a boot the driver takes a while to load, and until then the agent asks for a person.
  void await_report() {
    const bool may_pass = report_ == nullptr || report_->unfit.empty() ||
                          report_->status == RepairStatus::rebooting ||
                          (state_.grants.reboots > 0 && has(report_->unfit, kEveryGpu));
    if (!may_pass || has_lasted(rules_->step_timeout) || state_.phase == RepairPhase::needs_person)
      give_up(why_no_step());
  }

  void await_step() {
    if (has_lasted(rules_->step_timeout) || state_.phase == RepairPhase::needs_person)
      return give_up(fmt::format("its {} is overdue{}{}", action(), report_->reason.empty() ? "" : ": ",
                                 report_->reason));
    enter(phase_of_step(), describe_step());
  }

  // The last grant was for the same step and has not been used, though its GPUs may have changed.
  [[nodiscard]] bool is_repeat() const {
    const PlannedStep& last = state_.grants.last;
    const PlannedStep& next = report_->next;
    return last.boot == next.boot && last.incident == next.incident && last.action == next.action;
  }

  [[nodiscard]] bool is_at_limit() const {
    const Grants& grants = state_.grants;
    if (action() == RepairAction::test) return grants.tests >= kMostTestGrants;
    return grants.reboots >= kMostRebootGrants ||
           (action() == RepairAction::reset && grants.resets >= kMostResetGrants);
  }

  void drain_and_grant() {
    // The change of phase is stored first: it takes an earlier grant back, and dates the drain.
    if (state_.phase != RepairPhase::draining) return enter(RepairPhase::draining, describe_drain());
    DrainOrder order{.is_full = action() == RepairAction::reboot,
                     .may_evict = rules_->may_evict,
                     .since = state_.since,
                     .cause = report_->cause};
    for (const auto& [uid, name] : report_->pods) order.pod_uids.push_back(uid);
    if (progress_ == nullptr) {
      drain_ = std::move(order);
    } else if (!progress_->remaining.empty()) {
      state_.reason = describe_drain();
    } else {
      state_.cleared = std::move(order.pod_uids);
      if (action() == RepairAction::none) return let_go(phase_without_work(), why_no_step());
      grant();
    }
  }

  void grant() {
    Grants& grants = state_.grants;
    if (!is_repeat())
      ++(action() == RepairAction::reset    ? grants.resets
         : action() == RepairAction::reboot ? grants.reboots
                                            : grants.tests);
    grants.last = report_->next;
    grants.tested_before = report_->tested;
    for (const std::string& gpu : grants.last.gpus) add_once(grants.gpus, gpu);
    enter(phase_of_step(), describe_step());
    state_.since = facts_.now;
  }

  [[nodiscard]] RepairPhase phase_of_step() const {
    return action() == RepairAction::reset    ? RepairPhase::resetting
           : action() == RepairAction::reboot ? RepairPhase::rebooting
                                              : RepairPhase::testing;
  }

  static std::string name_gpus(const Strings& gpus) {
    return has(gpus, kEveryGpu) ? "every GPU" : "GPU " + printable(join_some(gpus));
  }

  [[nodiscard]] std::string describe_step() const {
    return fmt::format("a {} is granted for {}{}{}", action(), name_gpus(report_->next.gpus),
                       report_->reason.empty() ? "" : "; ", report_->reason);
  }

  // It names the pods only once they are in the way, so that each one that leaves costs no write.
  [[nodiscard]] std::string describe_drain() const {
    std::string text = fmt::format(
        "{} {}", rules_->may_evict ? "evicting" : "eviction is not allowed; waiting for the end of",
        action() == RepairAction::reboot ? "all pods, for a reboot"
                                         : "the pods of " + name_gpus(report_->unfit));
    if (progress_ == nullptr) return text;
    if (has_lasted(rules_->drain_timeout))
      text = fmt::format("the drain is overdue, and is not forced: {} must leave",
                         join_some(progress_->remaining));
    return progress_->refusal.empty() ? text : text + "; " + progress_->refusal;
  }

  const WatchedNode* node_;
  const ControllerRules* rules_;
  ClusterFacts facts_;
  const EvictionProgress* progress_;
  const RepairReport* report_;
  RepairState state_;
  std::optional<DrainOrder> drain_;
  bool waits_for_room_ = false;
};

}  // namespace

Decision decide(const WatchedNode& node, const ControllerRules& rules, const ClusterFacts& facts,
                const std::optional<EvictionProgress>& progress) {
  return StateMachine(node, rules, facts, progress).run();
}

bool is_agent_silent(const WatchedNode& node, int64_t agent_timeout, int64_t now) {
  return node.heartbeat && now - *node.heartbeat > agent_timeout;
}

const RepairReport* current_report(const WatchedNode& node, int64_t agent_timeout, int64_t now) {
  if (!node.report || !node.is_ready || !node.heartbeat || is_agent_silent(node, agent_timeout, now))
    return nullptr;
  return node.report->next.boot == node.boot ? &*node.report : nullptr;
}

bool concerns_controller(const RepairReport& report) {
  const bool is_beyond_repair = has(report.unfit, kEveryGpu) && report.status == RepairStatus::needs_person;
  return !report.unfit.empty() && !(is_beyond_repair && report.pods.empty());
}

}  // namespace gpunode
