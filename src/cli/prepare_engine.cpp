#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "cli/prepare_steps.h"
#include "cli/runtime_command.h"
#include "configure/engine_restart.h"
#include "diagnose/advice.h"
#include "host/write.h"
#include "runtimes/engine_state.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

// /run is emptied at boot, so this allows one restart for each boot, whatever undoes the edit.
constexpr const char* kRestartedFile = "/run/gpunode/engine-restarted";
// That file's text once the restart has failed.
constexpr const char* kStayedDown = "stayed down";

ConfigureRequest request_for(const Engine& engine, const EngineSetup& setup) {
  // A template of k3s or RKE2 cannot turn CDI on in containerd 1.x.
  const bool is_rancher = engine.flavour == Flavour::k3s || engine.flavour == Flavour::rke2;
  const bool by_cdi =
      engine.kind == EngineKind::containerd && Version(engine.version) >= Version(is_rancher ? "2" : "1.7");
  // A handler has to be the default, or a pod that only asks for a GPU would start without one.
  return {.runtime = engine.kind,
          .config = engine.config_path,
          .binary = join_path(setup.directory, "gpunode-runtime"),
          .adds_handler = !by_cdi,
          .as_default = !by_cdi,
          .enables_cdi = by_cdi};
}

// The marker's second line: what stood against a restart when the edit was made, and cannot be seen later.
std::string doubt_about(const Engine& engine, const Plan& plan) {
  const auto unread = std::ranges::find_if(
      engine.config.files, [&](const ConfigFile& file) { return changed_since_start(engine, file); });
  if (unread != engine.config.files.end())
    return fmt::format("{} had other changes that the daemon has not read", unread->path);
  return plan.warnings.empty() ? "" : plan.warnings.front();
}

Result<void> edit_configuration(const Host& host, const Engine& engine, const ConfigureRequest& request) {
  if (host.value(kRestartedFile) == kStayedDown)
    return fail(fmt::format("{} did not start with gpunode's edit before; remove {} to try again",
                            engine.label(), kRestartedFile));
  const Result<Plan> plan = plan_configuration(host, request);
  if (!plan) return fail(plan.error());
  // k3s and MicroK8s show a template's change in their own file only after a restart.
  if (!plan->changes_anything()) return {};
  // The marker comes first: the agent must never see the edit without it.
  const std::string marker(kRestartNeededFile);
  Result<void> done =
      replace_file(host, marker, fmt::format("{}\n{}\n", engine.pid.value_or(0), doubt_about(engine, *plan)));
  if (done) done = carry_out(host, *plan);
  if (!done) {
    std::ignore = remove_entry(host, marker);
    return done;
  }
  std::ignore = print(render_plan(Terminal::detect(), *plan), kExitFine);
  tell_step(fmt::format("{} {}. `{}` takes that back.",
                        request.enables_cdi ? "Turned CDI on in" : "Made nvidia the default handler of",
                        engine.label(), configure_command(engine, "--undo")));
  return {};
}

std::string obstacle_to_restart(const Host& host, const Engine& engine) {
  if (host.exists(kRestartedFile)) return "gpunode has restarted it once since the node booted";
  const std::string doubt(trim(cut(host.value(kRestartNeededFile), "\n").second));
  return doubt.empty() ? why_not_restart(host, engine) : doubt;
}

void leave_restart_to_user(const Engine& engine, const std::string& why) {
  const FixStep step = restart(engine);
  tell_step(fmt::format("{} was not restarted: {}.", engine.label(), why));
  tell_step(fmt::format("Pods get no GPU until then. {}{}", step.text,
                        step.command.empty() ? "" : fmt::format(" Run `{}`.", step.command)));
}

// systemd goes on trying, and will then find the file that worked.
Result<void> take_edit_back(const Host& host, const Engine& engine) {
  std::ignore = replace_file(host, kRestartedFile, kStayedDown);
  const Result<void> undone =
      plan_configuration(host, {.runtime = engine.kind, .config = engine.config_path, .undoes = true})
          .and_then([&](const Plan& plan) { return carry_out(host, plan); });
  return fail(fmt::format("{} did not come back, {}. See `journalctl -u {}`", engine.label(),
                          undone ? "so its configuration was restored"
                                 : "and its configuration cannot be restored: " + undone.error().message,
                          engine.unit));
}

Result<void> restart_if_safe(const Host& host, const Engine& engine, const EngineSetup& setup) {
  std::string obstacle = obstacle_to_restart(host, engine);
  if (obstacle.empty() && !setup.may_restart) obstacle = "that needs --engine restart";
  if (obstacle.empty()) {
    const Result<void> asked = replace_file(host, kRestartedFile, "").and_then([&] {
      tell_step(fmt::format("Restarting {}. Running containers go on.", engine.label()));
      return ask_to_end(host, engine);
    });
    if (!asked) obstacle = asked.error().message;
  }
  if (!obstacle.empty()) {
    leave_restart_to_user(engine, obstacle);
    return {};
  }
  if (!comes_back(host, engine, std::chrono::duration<double>(setup.restart_seconds)))
    return take_edit_back(host, engine);
  tell_step(fmt::format("{} is back.", engine.label()));
  return {};
}

}  // namespace

Result<void> set_up_engine(const Host& host, const Snapshot& snapshot, const EngineSetup& setup) {
  if (snapshot.engines.is_unreadable())
    return fail("the engines could not be examined: " + snapshot.engines.reason());
  const Engine* engine = kubelets_engine(*snapshot.engines);
  if (engine == nullptr) return fail("no running engine serves a kubelet");
  if (!engine->config.unreadable.empty()) return fail(engine->config.unreadable);
  for (const ConfigFile& file : engine->config.files) {
    if (!file.error.empty()) return fail(fmt::format("{}: {}", file.path, file.error));
  }
  if (!acts_on_cdi(*engine) && !has_working_handler(*engine)) {
    if (Result<void> edited = edit_configuration(host, *engine, request_for(*engine, setup)); !edited)
      return edited;
  } else if (!awaits_restart(host, *engine)) {
    tell_step(fmt::format("{} has {} already.", engine->label(),
                          acts_on_cdi(*engine) ? "CDI on" : "an nvidia handler"));
    return {};
  }
  if (awaits_restart(host, *engine)) return restart_if_safe(host, *engine, setup);
  leave_restart_to_user(*engine, "its files were configured before this run");
  return {};
}

}  // namespace gpunode
