#include "repair/repair.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "checks/choice.h"
#include "health/remembering.h"
#include "host/signals.h"
#include "repair/device_control.h"
#include "repair/holders.h"
#include "repair/mig_layouts.h"
#include "repair/steps.h"
#include "snapshot/collect.h"
#include "snapshot/gpu_record.h"

namespace gpunode {
namespace {

constexpr Seconds kTimeWithoutDriver{5};

// The ladder allows far fewer. These hold even if its record is removed.
ExecutorSettings repair_limits() {
  constexpr std::chrono::hours kDay{24};
  return {.time_limit = std::chrono::hours(2),
          .limits = {{.kind = ActionKind::reset, .most = 4, .period = kDay},
                     {.kind = ActionKind::reboot, .most = 3, .period = kDay}}};
}

Result<Strings> addresses_named(const Snapshot& snapshot, const Strings& names) {
  Strings addresses;
  for (const std::string& name : names) {
    Strings found;
    for (const GpuRecord& record : own_gpu_records(snapshot)) {
      // A lost GPU no longer gives its UUID, and one that NVML does not list has no index.
      Gpu gpu = record.nvml != nullptr ? *record.nvml : Gpu{.index = kMaxGpus, .address = record.address};
      gpu.uuid = record.uuid;
      if (means_gpu(name, gpu)) found.push_back(record.subject());
    }
    if (found.empty() && find_open_incident(*snapshot.incidents, name) != nullptr) found = {name};
    if (found.size() != 1)
      return fail(fmt::format("{} is called '{}'; `gpunode gpus` lists them",
                              found.empty() ? "no GPU" : "more than one GPU", name));
    add_once(addresses, found.front());
  }
  return addresses;
}

RepairStep step_of(ActionKind action, const Strings& gpus) {
  const std::string names = gpus.empty() ? "every GPU" : "GPU " + join(gpus);
  return {.action = action,
          .gpus = gpus,
          .summary = action == ActionKind::reboot ? "Reboot the node."
                     : action == ActionKind::reset
                         ? fmt::format("Reset {}, and restore its settings.", names)
                         : fmt::format("Test {}, and return it if it passes.", names)};
}

RepairStep step_of(const Blocker& blocker, const Strings& gpus) {
  return {.action = ActionKind::end_process, .gpus = gpus, .summary = fmt::format("End {}.", blocker.name)};
}

class RepairRun {
 public:
  RepairRun(const Host& host, RepairRequest request) : host_(&host), request_(std::move(request)) {}

  Result<RepairOutcome> run() {
    snapshot_ = look();
    const Result<Strings> named = addresses_named(snapshot_, request_.rules.gpus);
    if (!named) return fail(named.error());
    request_.rules.gpus = *named;
    if (const Result<std::string> program = find_nvidia_smi(*host_, *snapshot_.driver_files); !program)
      request_.rules.why_no_reset = program.error().message;
    if (!request_.dry_run) restore_lost_layouts();
    plan();
    if (!request_.dry_run && plan_.status() == RepairStatus::planned) carry_out();
    add_steps_left();
    for (const auto& [gpu, repair] : ended_) {
      if (repair.status == RepairStatus::repaired && !is_in_plan(gpu)) plan_.repairs.push_back(repair);
    }
    return RepairOutcome{.node = snapshot_.system->hostname, .plan = plan_, .steps = steps_};
  }

 private:
  [[nodiscard]] Snapshot look() const {
    bool has_told = false;
    const auto tell_once = [&](const std::string& text) {
      if (!text.empty() && !std::exchange(has_told, true))
        request_.on_progress(
            fmt::format("The driver is slow. A call that is silent for {:g} s counts as hung.",
                        request_.rules.least_silence.count()));
    };
    return collect({.root = request_.root,
                    .driver_root = request_.driver_root,
                    .silence_of_a_hang = to_duration(request_.rules.least_silence),
                    .on_wait = tell_once,
                    .policy = request_.policy});
  }

  // It does not wait again for what has just been silent.
  [[nodiscard]] Snapshot look_for_holders() const {
    CollectRequest request{
        .root = request_.root, .driver_root = request_.driver_root, .scope = Scope::holders};
    for (const Gpu& gpu : snapshot_.driver.gpus) {
      if (gpu.fault && gpu.fault->is_silence()) request.left_out.push_back(gpu.index);
    }
    if (snapshot_.driver.fault) request.timeout = kTimeWithoutDriver;
    return collect(request);
  }

  // Before the plan, which would take a GPU without instances for a faulty one.
  void restore_lost_layouts() {
    const Strings gpus = gpus_awaiting_layout(snapshot_);
    if (gpus.empty()) return;
    if (const Result<void> restored = restore_mig_layouts(*host_, request_, gpus, false); !restored)
      request_.on_progress(restored.error().message);
    snapshot_ = look();
  }

  [[nodiscard]] bool is_in_plan(const std::string& gpu) const {
    return std::ranges::count(plan_.repairs, gpu, &GpuRepair::gpu) > 0;
  }

  static void block(GpuRepair& repair, std::string reason, RepairStatus status = RepairStatus::blocked) {
    repair.status = status;
    repair.reason = std::move(reason);
  }

  void plan() {
    plan_ = plan_repair(snapshot_, diagnose(snapshot_), request_.rules);
    if (plan_.next_action() > RepairAction::test) usage_ = look_for_holders();
    for (GpuRepair& repair : plan_.repairs) {
      if (const auto ended = ended_.find(repair.gpu); ended != ended_.end()) {
        // After a failed step, only a more disruptive one may follow. So a run always ends.
        const GpuRepair& last = ended->second;
        const bool escalates =
            last.status == RepairStatus::failed && repair.is_planned() && repair.action > last.action;
        if (last.status == RepairStatus::repaired)
          block(repair, "it has failed again at once", RepairStatus::failed);
        if (last.status != RepairStatus::repaired && !escalates && repair.status != RepairStatus::rebooting)
          block(repair, repair.reason.empty() ? last.reason : repair.reason,
                std::max(last.status, repair.status));
      }
      if (repair.is_planned()) check_way_is_clear(repair);
    }
  }

  void check_way_is_clear(GpuRepair& repair) const {
    const std::vector<Blocker> blockers = find_blockers(usage_, repair, plan_);
    const auto can_go = [&](const Blocker& one) {
      return one.process || repair.action == RepairAction::reboot;
    };
    if (!blockers.empty() && !(request_.may_kill && std::ranges::all_of(blockers, can_go)))
      return block(repair, describe_blockers(blockers, repair.action));
    const Result<void> allowed = Executor(*host_, repair_limits()).check_limit(action_of(repair));
    if (!allowed) block(repair, allowed.error().message, RepairStatus::needs_person);
  }

  static Action action_of(const GpuRepair& repair) {
    if (repair.action == RepairAction::reboot) return action::Reboot{};
    return repair.action == RepairAction::reset ? Action(action::ResetGpu{repair.gpu})
                                                : action::TestGpu{repair.gpu};
  }

  void carry_out() {
    const Result<UniqueFd> lock = ::geteuid() == 0 ? lock_node(*host_) : fail("a repair needs root");
    if (!lock || !*lock) {
      for (GpuRepair& repair : plan_.repairs) {
        if (repair.is_planned())
          block(repair, lock ? "the node's lock is not available" : lock.error().message);
      }
      return;
    }
    ExecutorSettings settings = repair_limits();
    settings.warn = request_.on_progress;
    settings.lock = [&](const Host& /*host*/) { return UniqueFd(::fcntl(lock->get(), F_DUPFD_CLOEXEC, 0)); };
    // The first look serves only if no other run has made a repair since.
    const auto text_of = [](const Incidents& incidents) { return to_json(encode(incidents)); };
    bool is_current = text_of(read_incidents(*host_).value_or(Incidents())) == text_of(*snapshot_.incidents);
    while (true) {
      if (!std::exchange(is_current, false)) {
        snapshot_ = look();
        plan();
      }
      if (plan_.status() != RepairStatus::planned) return;
      // The step may be the end of the kernel's log.
      remember_on_node(request_.root, snapshot_,
                       assess(snapshot_, diagnose(snapshot_), request_.rules.least_silence));
      // Each round follows a new look, so an unknown result of the last one no longer stands in its way.
      Executor executor(*host_, settings);
      if (plan_.next_action() == RepairAction::reboot) return reboot(executor);
      for (const GpuRepair& repair : plan_.repairs) {
        if (repair.is_planned()) reset_or_test(executor, repair);
      }
    }
  }

  // Returns the step's error, with its code.
  Result<void> make(Executor& executor, const Action& action, RepairStep step, const GpuRepair& repair,
                    const std::function<Result<void>()>& apply) {
    if (const Result<void> admitted = request_.before_step ? request_.before_step(step) : Result<void>();
        !admitted)
      return fail(admitted.error().message, EBUSY);
    request_.on_progress(step.summary);
    std::optional<Result<void>> applied;
    const auto change = [&](ChangeUse /*use*/) {
      return NodeChange{.summary = step.summary, .apply = [&] { return applied.emplace(apply()); }};
    };
    const StepOutcome outcome = executor.run(action, change, {repair.cause});
    step.status = outcome.status;
    step.error = outcome.error;
    steps_.push_back(std::move(step));
    return applied ? *applied : fail(outcome.error, EBUSY);
  }

  [[nodiscard]] RepairSteps node_steps() const {
    return {*host_, request_, snapshot_, [this] { return look(); }};
  }

  Result<void> end_holders(Executor& executor, const GpuRepair& repair) {
    for (const Blocker& blocker : find_blockers(usage_, repair, plan_)) {
      const Process process = blocker.process.value_or(Process());
      const Result<void> ended =
          make(executor, action::EndProcess{std::to_string(process.pid)},
               step_of(blocker, repair.addresses()), repair, [&] { return end_process(*host_, process); });
      if (!ended) return fail(ended.error().message, EBUSY);
    }
    return {};
  }

  void reset_or_test(Executor& executor, GpuRepair repair) {
    const Action action = action_of(repair);
    const bool is_reset = repair.action == RepairAction::reset;
    std::string untested;
    const Result<void> done = end_holders(executor, repair).and_then([&] {
      return make(executor, action, step_of(kind_of(action), repair.addresses()), repair, [&] {
        return is_reset ? node_steps().reset(repair) : node_steps().test(repair, untested);
      });
    });
    if (done && is_reset) return static_cast<void>(ended_.erase(repair.gpu));
    if (done) {
      block(repair, untested, RepairStatus::repaired);
    } else {
      block(repair, done.error().message,
            done.error().code == EBUSY ? RepairStatus::blocked : RepairStatus::failed);
    }
    for (const std::string& peer : repair.with) ended_[peer] = repair;
    ended_[repair.gpu] = repair;
  }

  [[nodiscard]] std::vector<GpuRepair> planned() const {
    std::vector<GpuRepair> repairs;
    std::ranges::copy_if(plan_.repairs, std::back_inserter(repairs), &GpuRepair::is_planned);
    return repairs;
  }

  // The reboot takes the place of the other GPUs' resets.
  void reboot(Executor& executor) {
    const std::vector<GpuRepair> repairs = planned();
    const Result<void> started =
        make(executor, action::Reboot{}, step_of(ActionKind::reboot, addresses_of(repairs)),
             std::ranges::max(repairs, {}, &GpuRepair::action), [&] { return node_steps().reboot(repairs); });
    for (GpuRepair& repair : plan_.repairs) {
      if (!repair.is_planned()) continue;
      if (started) block(repair, "the node is rebooting; it is tested afterwards", RepairStatus::rebooting);
      if (!started)
        block(repair, "the reboot did not start: " + started.error().message, RepairStatus::failed);
    }
  }

  static Strings addresses_of(const std::vector<GpuRepair>& repairs) {
    Strings all;
    for (const GpuRepair& repair : repairs) {
      for (const std::string& gpu : repair.addresses()) add_once(all, gpu);
    }
    return all;
  }

  void add_steps_left() {
    if (plan_.next_action() == RepairAction::reboot) {
      for (const ActionKind kind : {ActionKind::reboot, ActionKind::test})
        steps_.push_back(step_of(kind, addresses_of(planned())));
      return;
    }
    for (const GpuRepair& repair : planned()) {
      for (const Blocker& blocker : find_blockers(usage_, repair, plan_))
        steps_.push_back(step_of(blocker, repair.addresses()));
      if (repair.action == RepairAction::reset)
        steps_.push_back(step_of(ActionKind::reset, repair.addresses()));
      steps_.push_back(step_of(ActionKind::test, repair.addresses()));
    }
  }

  const Host* host_;
  RepairRequest request_;
  Snapshot snapshot_, usage_;
  RepairPlan plan_;
  std::map<std::string, GpuRepair> ended_;  // by GPU: its last step in this run, unless that was a good reset
  std::vector<RepairStep> steps_;
};

}  // namespace

Result<RepairOutcome> run_repair(const RepairRequest& request) {
  return Host::open(request.root).and_then([&](const Host& host) { return RepairRun(host, request).run(); });
}

Tree repair_outcome_to_json(const RepairOutcome& outcome) {
  Tree steps = Tree::List();
  for (const RepairStep& step : outcome.steps) {
    steps.push(Tree::object({{"action", name_of(step.action)},
                             {"gpus", step.gpus},
                             {"summary", step.summary},
                             {"status", name_of(step.status)},
                             {"error", Tree::text_or_null(step.error)}}));
  }
  Tree gpus = Tree::List();
  for (const GpuRepair& repair : outcome.plan.repairs) {
    const bool has_next = repair.action != RepairAction::none && repair.status != RepairStatus::repaired;
    gpus.push(Tree::object({{"address", Tree::text_or_null(repair.gpu)},
                            {"cause", repair.cause},
                            {"status", name_of(repair.status)},
                            {"next_action", has_next ? Tree(name_of(repair.action)) : Tree()},
                            {"reason", Tree::text_or_null(repair.reason)}}));
  }
  return Tree::object({{"schema", "gpunode.repair/1"},
                       {"node", Tree::text_or_null(outcome.node)},
                       {"status", name_of(outcome.plan.status())},
                       {"reason", Tree::text_or_null(outcome.plan.reason())},
                       {"steps", steps},
                       {"gpus", gpus}});
}

}  // namespace gpunode
