#include "remedy/prepare.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "configure/engine_restart.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"
#include "host/write.h"
#include "remedy/file_changes.h"
#include "remedy/handler_closing.h"
#include "runtimes/engine_state.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

// What kRestartedMarker holds after a restart that failed. Released versions write and read it too.
constexpr const char* kStayedDown = "stayed down";

action::RuntimeEdit edit_for(const Engine& engine) {
  // A template of k3s or RKE2 cannot turn CDI on in containerd 1.x.
  const bool is_rancher = engine.flavour == Flavour::k3s || engine.flavour == Flavour::rke2;
  const bool by_cdi =
      engine.kind == EngineKind::containerd && Version(engine.version) >= Version(is_rancher ? "2" : "1.7");
  // A handler has to be the default, or a pod that only asks for a GPU would start without one.
  return by_cdi ? action::RuntimeEdit::enable_cdi : action::RuntimeEdit::set_as_default;
}

// A reason not to restart that can be seen only before the edit. kRestartNeededFile keeps it, on line two.
std::string restart_risk(const Engine& engine, const Plan& plan) {
  const auto unread = std::ranges::find_if(
      engine.config.files, [&](const ConfigFile& file) { return changed_since_start(engine, file); });
  if (unread != engine.config.files.end())
    return fmt::format("{} had other changes that the daemon has not read", unread->path);
  return plan.warnings.empty() ? "" : plan.warnings.front();
}

// Edits the kubelet's runtime, and restarts it if that is allowed and safe.
class RuntimePreparer {
 public:
  RuntimePreparer(const Host& host, const Engine& engine, const PrepareRequest& request, Executor& executor)
      : host_(&host),
        engine_(&engine),
        request_(&request),
        executor_(&executor),
        hazard_(restart_hazard(engine)) {}

  Result<void> run() {
    const bool can_inject = acts_on_cdi(*engine_) || has_working_handler(*engine_);
    if (!can_inject) {
      const StepOutcome edited = edit();
      if (!edited.error.empty()) return fail(edited.error);
      // A dry run has not written the file that a real run would read next.
      if (edited.status == StepStatus::proposed)
        return restart_if_safe(restart_risk(*engine_, edited.edit.value_or(Plan())));
    }
    if (awaits_restart(*host_, *engine_))
      return restart_if_safe(std::string(trim(cut(host_->value(kRestartNeededFile), "\n").second)));
    if (can_inject) {
      request_->print(fmt::format("{} has {} already.", engine_->label(),
                                  acts_on_cdi(*engine_) ? "CDI on" : "an nvidia handler"));
    } else {
      leave_restart("its files were configured before this run");
    }
    return {};
  }

 private:
  [[nodiscard]] Result<NodeChange> find_edit(const action::ConfigureRuntime& configure) const {
    if (host_->value(kRestartedMarker) == kStayedDown)
      return fail(fmt::format("{} did not start with gpunode's edit before; remove {} to try again",
                              engine_->label(), kRestartedMarker));
    Result<NodeChange> change =
        find_runtime_change(*host_, configure, join_path(request_->directory, "gpunode-runtime"));
    // k3s and MicroK8s show a template's change in their own file only after a restart.
    if (!change || !change->apply) return change;
    const std::string text = fmt::format("{}\n{}\n", engine_->pid.value_or(0),
                                         restart_risk(*engine_, change->edit.value_or(Plan())));
    change->apply = [this, text, edit = change->apply] {
      // The marker comes first: the agent must never see the edit without it.
      const std::string marker(kRestartNeededFile);
      Result<void> done = replace_file(*host_, marker, text).and_then(edit);
      if (!done) std::ignore = remove_entry(*host_, marker);
      return done;
    };
    return change;
  }

  StepOutcome edit() {
    const action::ConfigureRuntime configure = configure_action(*engine_, edit_for(*engine_));
    StepOutcome outcome = executor_->run(configure, [&](ChangeUse /*use*/) { return find_edit(configure); });
    if (!outcome.error.empty() || !outcome.edit) return outcome;
    request_->print_edit(*outcome.edit);
    if (hazard_.empty()) hazard_ = outcome.edit->restart_hazard;
    const bool by_cdi = configure.edit == action::RuntimeEdit::enable_cdi;
    const char* made = by_cdi ? "Turned CDI on in" : "Made nvidia the default handler of";
    const char* proposed = by_cdi ? "Would turn CDI on in" : "Would make nvidia the default handler of";
    request_->print(fmt::format("{} {}. `{}` takes that back.",
                                outcome.status == StepStatus::made ? made : proposed, engine_->label(),
                                command_of(configure_action(*engine_, action::RuntimeEdit::undo))));
    return outcome;
  }

  void leave_restart(const std::string& why) const {
    const FixStep step = hazard_.empty() ? restart(*engine_) : correct_before_restart(*engine_, hazard_);
    request_->print(fmt::format("{} {} restarted: {}.", engine_->label(),
                                request_->executor.dry_run ? "would not be" : "was not", why));
    request_->print(fmt::format("Pods get no GPU until then. {}{}", step.text,
                                step.command.empty() ? "" : fmt::format(" Run `{}`.", step.command)));
  }

  // systemd keeps trying to start the daemon, and will then find the file that worked.
  Result<void> undo_edit() {
    std::ignore = replace_file(*host_, kRestartedMarker, kStayedDown);
    const action::ConfigureRuntime undo = configure_action(*engine_, action::RuntimeEdit::undo);
    const std::string error =
        executor_->run(undo, [&](ChangeUse /*use*/) { return find_runtime_change(*host_, undo); }).error;
    return fail(fmt::format("{} did not come back, {}. See `journalctl -u {}`", engine_->label(),
                            error.empty() ? "so its configuration was restored"
                                          : "and its configuration cannot be restored: " + error,
                            engine_->unit));
  }

  Result<void> restart_daemon() {
    request_->print(fmt::format("Restarting {}. Running containers go on.", engine_->label()));
    if (Result<void> signalled = terminate_daemon(*host_, *engine_); !signalled) return signalled;
    stayed_down_ = !comes_back(*host_, *engine_, request_->restart_timeout);
    return stayed_down_ ? fail("it did not come back") : Result<void>();
  }

  Result<void> restart_if_safe(const std::string& risk) {
    const action::RestartUnit restart_unit{.unit = engine_->unit};
    const Result<void> allowed = executor_->check_limit(restart_unit);
    std::string obstacle = allowed ? risk : allowed.error().message;
    if (obstacle.empty() && !hazard_.empty()) obstacle = "it may refuse its configuration";
    if (obstacle.empty()) obstacle = why_not_restart(*host_, *engine_);
    if (obstacle.empty() && request_->runtime != RuntimeSetup::restart)
      obstacle = "that needs --engine restart";
    if (obstacle.empty()) {
      obstacle = executor_
                     ->run(restart_unit,
                           [&](ChangeUse /*use*/) {
                             return NodeChange{.apply = [this] { return restart_daemon(); }};
                           })
                     .error;
    }
    if (stayed_down_) return undo_edit();
    if (!obstacle.empty()) {
      leave_restart(obstacle);
    } else {
      request_->print(request_->executor.dry_run ? fmt::format("Would restart {}.", engine_->label())
                                                 : fmt::format("{} is back.", engine_->label()));
    }
    return {};
  }

  const Host* host_;
  const Engine* engine_;
  const PrepareRequest* request_;
  Executor* executor_;
  std::string hazard_;
  bool stayed_down_ = false;
};

Result<const Engine*> find_runtime_to_prepare(const Snapshot& snapshot) {
  if (snapshot.engines.is_unreadable())
    return fail("the engines could not be examined: " + snapshot.engines.reason());
  const Engine* engine = kubelets_engine(*snapshot.engines);
  if (engine == nullptr) return fail("no running engine serves a kubelet");
  if (!engine->config.unreadable.empty()) return fail(engine->config.unreadable);
  for (const ConfigFile& file : engine->config.files) {
    if (!file.error.empty()) return fail(fmt::format("{}: {}", file.path, file.error));
  }
  return engine;
}

std::string describe_install(StepStatus status, const std::string& path) {
  if (status == StepStatus::unchanged) return path + " is current.";
  return fmt::format("{} {}.", status == StepStatus::made ? "Installed" : "Would install", path);
}

}  // namespace

PrepareResult prepare_node(const Host& host, const Snapshot& snapshot, const PrepareRequest& request) {
  const bool has_gpu =
      !snapshot.driver.gpus.empty() || !std::ranges::all_of(snapshot.pci->gpus, is_passed_through);
  ExecutorSettings settings = request.executor;
  // Undoing an edit comes after the wait for the restart, and must still be in time.
  settings.time_limit += request.restart_timeout;
  Executor executor(host, std::move(settings));

  const action::InstallProgram install{.directory = request.directory};
  const StepOutcome installed =
      executor.run(install, [&](ChangeUse /*use*/) { return find_program_change(host, install); });
  if (installed.status == StepStatus::stopped) return {.error = installed.error, .is_fatal = true};
  if (!installed.error.empty())
    return {.error = installed.error + ". GPU containers need gpunode on the node: choose another --folder.",
            .is_fatal = has_gpu};
  request.print(describe_install(installed.status, join_path(request.directory, "gpunode")));

  // This comes before the edit that may add the handler.
  Strings errors;
  if (has_gpu && request.handler != HandlerSetup::leave) {
    if (const Result<void> set = set_handler_access(host, snapshot, request, executor); !set)
      errors.push_back(
          fmt::format("The nvidia handler is not {}: {}.", request.handler, set.error().message));
  }
  if (request.runtime == RuntimeSetup::leave) return {.error = join(errors)};
  if (!has_gpu) {
    request.print(fmt::format(
        "The engine stays as it is: {}.",
        snapshot.pci.is_unreadable() ? snapshot.pci.reason() : "the node has no NVIDIA GPU for containers"));
    return {};
  }
  const Result<void> ready = find_runtime_to_prepare(snapshot).and_then(
      [&](const Engine* engine) { return RuntimePreparer(host, *engine, request, executor).run(); });
  if (!ready) errors.push_back(fmt::format("The engine is not set up: {}.", ready.error().message));
  return {.error = join(errors, " ")};
}

}  // namespace gpunode
