#include "remedy/handler_closing.h"

#include <algorithm>

#include "base/format.h"
#include "configure/handler_access.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

// Who would lose its GPUs if the handler ignored NVIDIA_VISIBLE_DEVICES; "" if nobody.
std::string who_needs_variable(const Snapshot& snapshot) {
  if (snapshot.containers.is_unreadable() || snapshot.checkpoint.is_unreadable())
    return "the node's pods could not be examined";
  if (snapshot.device_plugin.known()) {
    const Strings& strategies = snapshot.device_plugin->list_strategies;
    if (strategies.empty() || has(strategies, "envvar")) return "NVIDIA's device plugin may rely on it";
  }
  Strings pods;
  for (const ExaminedContainer& examined : *snapshot.containers) {
    const Container& container = examined.container;
    const bool by_variable =
        container.delivery == Delivery::variable ||
        (container.delivery == Delivery::unknown && !container.visible_devices().empty());
    if (by_variable && !container.allocated.empty() && (container.pid || container.sandbox_started))
      add_once(pods, container.owner.label());
  }
  return pods.empty() ? "" : "these pods were given their GPUs that way: " + join_some(pods);
}

// `docker run --gpus` works by the variable too.
bool is_only_dockers(const Snapshot& snapshot) {
  const Engine* engine = kubelets_engine(*snapshot.engines);
  return engine != nullptr && engine->kind != EngineKind::docker && acts_on_cdi(*engine) &&
         engine->config.nvidia_handler() == nullptr && find_service(*snapshot.services, "dockerd") != nullptr;
}

}  // namespace

Result<void> set_handler_access(const Host& host, const Snapshot& snapshot, const PrepareRequest& request,
                                Executor& executor) {
  const bool closes = request.handler == HandlerSetup::closed;
  if (closes && is_only_dockers(snapshot)) {
    request.print("Pods have no nvidia handler here, so it stays open for Docker.");
    return {};
  }
  const std::string obstacle =
      closes && snapshot.toolkit->accepts_variable ? who_needs_variable(snapshot) : "";
  const HandlerAccess access = !closes            ? HandlerAccess::variable_as_before
                               : obstacle.empty() ? HandlerAccess::mounts_only
                                                  : HandlerAccess::mounts_and_variable;
  const auto find_change = [&](ChangeUse /*use*/) {
    return plan_handler_access(host, access).map([&](const Plan& plan) {
      if (!plan.changes_anything()) return NodeChange();
      return NodeChange{.edit = plan, .apply = [&host, plan] { return carry_out(host, plan); }};
    });
  };
  const StepOutcome outcome =
      executor.run(action::ConfigureRuntime{.runtime = "nvidia-container-runtime"}, find_change);
  if (!outcome.error.empty()) return fail(outcome.error);
  if (outcome.edit) request.print_edit(*outcome.edit);
  if (!closes) return {};
  if (!obstacle.empty())
    return fail(
        fmt::format("it still obeys NVIDIA_VISIBLE_DEVICES, since {}. Run this again later", obstacle));
  if (const std::string& own = snapshot.toolkit->config_path;
      !own.empty() && own != kToolkitConfigPath && snapshot.toolkit->accepts_variable)
    return fail(fmt::format("it obeys {}, which is not gpunode's to change", own));
  request.print(fmt::format("The nvidia handler {} closed to pods that ask for no GPU.",
                            outcome.status == StepStatus::proposed ? "would be" : "is"));
  return {};
}

}  // namespace gpunode
