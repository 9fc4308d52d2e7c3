#include "agent/scan/injection_method.h"

#include <algorithm>

#include "agent/device_plugin/plugin_config.h"
#include "base/format.h"
#include "base/version.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"
#include "diagnose/node.h"
#include "knowledge/fix_route.h"
#include "runtimes/engine_state.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

// Whether it would act on CDI, if that were turned on.
bool knows_cdi(Engine engine) {
  engine.config.cdi = true;
  return acts_on_cdi(engine);
}

Strings possible_strategies(const Engine& engine, const Strings& wanted) {
  // A daemon goes on with what it has read, even if its files no longer say what that is.
  const bool are_files_unknown = !engine.config.unreadable.empty() || !engine.config.is_valid();
  const bool has_handler =
      has_working_handler(engine) || (are_files_unknown && engine.nvidia_handler_last_used >= engine.started);
  if (!has(wanted, strategy::kAuto)) {
    // The operator may know what the files do not say.
    const bool may_have_cdi = knows_cdi(engine) && engine.config.cdi != false;
    const bool may_work = !engine.config.unreadable.empty() || (uses_cdi(wanted) && may_have_cdi) ||
                          (uses_handler(wanted) && has_handler);
    return may_work ? wanted : Strings();
  }
  // Kubelets before 1.29 drop the CRI field, and engines take a device that is named twice once.
  if (acts_on_cdi(engine)) return owned({strategy::kCdi, strategy::kAnnotations});
  return has_handler ? owned({strategy::kVariable}) : Strings();
}

// A handler that is closed, or about to be, ignores the variable and takes mounts.
Strings fitted_to_handler(const Fact<Toolkit>& toolkit, const Strings& wanted, Strings strategies) {
  if (!toolkit.known() || !toolkit->unreadable.empty() || !uses_handler(strategies)) return strategies;
  if (has(wanted, strategy::kAuto))
    return owned({toolkit->accepts_mounts ? strategy::kMounts : strategy::kVariable});
  strategies = wanted;
  if (toolkit->accepts_mounts && !toolkit->accepts_variable &&
      std::erase(strategies, strategy::kVariable) != 0)
    add_once(strategies, std::string(strategy::kMounts));
  return strategies;
}

// Whether the daemon is seen to lack what its files now have. A later time alone may be just a comment.
bool lags_behind_files(const Snapshot& snapshot, const Engine& engine, const Strings& strategies) {
  if (engine.restart_is_due) return true;
  const bool cdi_is_its_default =
      engine.kind != EngineKind::containerd || Version(engine.version).first() >= 2;
  if (!has_unread_change(engine) || has_delivered_a_gpu(snapshot, engine) ||
      (uses_cdi(strategies) && cdi_is_its_default))
    return false;
  const Node node(snapshot);
  const auto started_since = [&](const ExaminedContainer* one) {
    return one->container.handler_chosen() >= engine.started;
  };
  return changed_since_start(engine, {.modified = engine.last_edited}) ||
         std::ranges::any_of(node.lacking_driver(engine), started_since);
}

std::string in_words(const FixStep& step) {
  return step.command.empty() ? step.text : fmt::format("`{}`", command_for_reader(step));
}

std::string edit_and_restart(const Engine& engine, action::RuntimeEdit edit) {
  return fmt::format("{}, then {}", in_words({.command = command_of(configure_action(engine, edit))}),
                     in_words(safe_restart(engine)));
}

Notice no_injection_method(const Engine& engine, const Strings& wanted) {
  if (const ConfigFile* file = engine.config.invalid_file()) {
    return {.id = "runtime-config-invalid",
            .text = fmt::format("no GPU is offered, since {}'s configuration is invalid. Correct {}: {}",
                                engine.label(), printable(file->path), printable(file->error)),
            .subjects = {engine.label()}};
  }
  const bool is_auto = has(wanted, strategy::kAuto);
  if (is_auto && !engine.config.unreadable.empty()) {
    return {
        .id = "runtime-not-configured",
        .text = fmt::format(
            "no GPU is offered, since {}'s settings are not known ({}). Fix: name a --device-list-strategy",
            engine.label(), printable(engine.config.unreadable)),
        .subjects = {engine.label()}};
  }
  const bool wants_cdi = is_auto ? knows_cdi(engine) : uses_cdi(wanted);
  const std::string lack = is_auto ? "has neither CDI on nor a working nvidia handler"
                                   : fmt::format("cannot serve the strategy {}: it has {}", join(wanted),
                                                 wants_cdi ? "no CDI" : "no working nvidia handler");
  const bool is_too_old = wants_cdi && !knows_cdi(engine);
  const std::string fix = is_too_old
                              ? "use --device-list-strategy auto"
                              : edit_and_restart(engine, wants_cdi ? action::RuntimeEdit::enable_cdi
                                                                   : action::RuntimeEdit::set_as_default);
  return {.id = is_auto || !wants_cdi ? "runtime-not-configured" : "runtime-lacks-cdi-support",
          .text = fmt::format("no GPU is offered, since {} {} ({}). Fix: {}", engine.label(), lack,
                              engine.config_path, fix),
          .subjects = {engine.label()}};
}

Notice no_cdi_for_claims(const Engine& engine) {
  const std::string fix = knows_cdi(engine) ? edit_and_restart(engine, action::RuntimeEdit::enable_cdi)
                                            : "upgrade it, or use the mode plugin";
  return {.id = "runtime-lacks-cdi-support",
          .text = fmt::format(
              "no GPU is offered, since claims need CDI, and {} is not known to have it on ({}). Fix: {}",
              engine.label(), engine.config_path, fix),
          .subjects = {engine.label()}};
}

}  // namespace

const Engine* engine_for_pods(const Snapshot& snapshot) {
  const std::vector<Engine>& engines = *snapshot.engines;
  return std::ranges::any_of(engines, &Engine::serves_kubernetes) ? kubelets_engine(engines)
                                                                  : likely_engine_for_pods(engines);
}

InjectionMethod choose_injection_method(const Snapshot& snapshot, const ScanRequest& request,
                                        Notices& notices) {
  const Strings& wanted = request.list_strategies;
  const InjectionMethod& earlier = request.earlier_injection;
  const Engine* engine = engine_for_pods(snapshot);
  const std::string requested = (request.offers_claims ? "claims" : join(wanted, ",")) + " ";
  if (engine == nullptr) {  // it restarts, or has yet to start
    if (!has(wanted, strategy::kAuto)) return {.strategies = wanted};
    if (!earlier.strategies.empty() && earlier.cache_key.starts_with(requested)) return earlier;
    notices.push_back(
        {.id = "no-runtime-seen",
         .text = "no GPU is offered yet, since neither containerd nor CRI-O is seen running. If one "
                 "does run, give the agent the host's PID namespace, or name a --device-list-strategy.",
         .is_error = false});
    return {};
  }
  // An edit changes nothing until the engine restarts.
  const std::string cache_key = fmt::format("{}{} {}", requested, engine->kind, engine->pid.value_or(0));
  const bool is_settled = !earlier.strategies.empty() && earlier.cache_key == cache_key;
  // The handler reads its own file for each container.
  Strings strategies = fitted_to_handler(
      snapshot.toolkit, wanted, is_settled ? earlier.strategies : possible_strategies(*engine, wanted));
  if (is_settled) return {.strategies = std::move(strategies), .cache_key = cache_key};
  if (request.offers_claims && !uses_cdi(strategies)) strategies.clear();
  if (strategies.empty()) {
    notices.push_back(request.offers_claims && engine->config.is_valid()
                          ? no_cdi_for_claims(*engine)
                          : no_injection_method(*engine, wanted));
  } else if (lags_behind_files(snapshot, *engine, strategies)) {
    notices.push_back(
        {.id = "runtime-restart-needed",
         .text = fmt::format("no GPU is offered, since {} started before {} last changed, and does not pass "
                             "GPUs on yet. Fix: {}",
                             engine->label(), engine->config_path, in_words(safe_restart(*engine))),
         .subjects = {engine->label()}});
    strategies.clear();
  }
  return {.strategies = std::move(strategies), .cache_key = cache_key};
}

}  // namespace gpunode
