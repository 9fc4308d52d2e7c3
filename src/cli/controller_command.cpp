#include <unistd.h>

#include <array>
#include <memory>

#include "base/format.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "controller/controller.h"
#include "daemon/daemon.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

struct ControllerOptions {
  ControllerSettings settings;
  ListenAddress listen{.port = 9401};
};

std::string take_permissions(const std::string& list, ControllerRules& rules) {
  const Strings steps = owned(words(list, ", "));
  for (const std::string& step : steps) {
    if (!has({"evict", "reset", "reboot", "none"}, step))
      return fmt::format("'{}' is not evict, reset, reboot or none", step);
  }
  rules.may_evict = has(steps, "evict");
  rules.may_reset = has(steps, "reset");
  rules.may_reboot = has(steps, "reboot");
  return steps.empty() ? "it takes any of evict, reset and reboot, with commas, or none" : "";
}

std::string take_budget(std::string_view text, ControllerRules& rules) {
  rules.is_budget_a_percentage = text.ends_with('%');
  rules.budget = to_integer(text.substr(0, text.size() - (rules.is_budget_a_percentage ? 1 : 0))).value_or(0);
  const bool fits = rules.budget >= 1 && (!rules.is_budget_a_percentage || rules.budget <= 100);
  return fits ? "" : fmt::format("'{}' is neither a number of nodes nor a percentage, from 1 up", text);
}

void declare_whole_seconds(Arguments command, const std::string& name, int64_t& seconds,
                           std::string_view help) {
  const auto take = [&seconds](const std::string& text) {
    seconds = to_integer(text).value_or(0);
    return seconds >= 1 && seconds <= INT32_MAX
               ? ""
               : fmt::format("'{}' is not a whole number of seconds, from 1 up", text);
  };
  command.custom(name, "SECONDS", take, fmt::format("{} (default: {})", help, seconds));
}

// A restarted container has the same host name and PID, and must not pass for the Lease's holder.
std::string controller_identity() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}_{:x}", host.data(), std::chrono::system_clock::now().time_since_epoch().count());
}

int run_controller(const ControllerOptions& options) {
  ControllerSettings settings = options.settings;
  if (settings.kubeconfig.empty() && !runs_in_cluster())
    return print_error("there is no service account, so give --kubeconfig", kExitUsage);
  if (const Result<ApiAccess> access = read_api_access(settings.kubeconfig); !access)
    return print_error(access.error().message, kExitUsage);
  for (const auto& [flag, name] : {std::pair("--namespace", settings.lease.lease_namespace),
                                   std::pair("--lease", settings.lease.name)}) {
    if (!is_object_name(name))
      return print_error(fmt::format("{}: '{}' is not a name that Kubernetes takes", flag, name), kExitUsage);
  }
  settings.lease.identity = controller_identity();
  const Result<void> ran =
      run_daemon("", options.listen, [&](Lifecycle& lifecycle, const ServeUntilStopped& serve) {
        if (settings.rules.only_reports())
          log_line("reporting only: nothing is cordoned, evicted or repaired without --allow");
        Controller controller(settings, lifecycle);
        serve([&](std::string_view path) { return controller.answer(path); });
      });
  return ran ? kExitFine : print_error(ran.error().message, kExitUsage);
}

}  // namespace

void declare_controller(Arguments program) {
  const auto options = std::make_shared<ControllerOptions>();
  ControllerSettings& settings = options->settings;
  ControllerRules& rules = settings.rules;
  Arguments command =
      program.command("controller", "Clear and repair a Kubernetes cluster's unfit GPUs, within a budget",
                      [options] { return run_controller(*options); });
  command.custom(
      "--allow", "STEPS", [&rules](const std::string& list) { return take_permissions(list, rules); },
      "What it may do: any of evict, reset and reboot, with commas (default: none, so it only reports)");
  command.custom(
      "--budget", "N|N%", [&rules](const std::string& text) { return take_budget(text, rules); },
      "How many GPU nodes may be under repair at once; at least 1 (default: 10%)");
  command.text("-l,--selector", "LABELS", settings.selector, "Only the nodes with these labels");
  declare_whole_seconds(command, "--drain-timeout", rules.drain_timeout,
                        "When a drain is reported as overdue");
  declare_whole_seconds(command, "--step-timeout", rules.step_timeout,
                        "When a reset, a reboot or a test counts as failed");
  declare_whole_seconds(command, "--agent-timeout", rules.agent_timeout,
                        "The age at which an agent's heartbeat is stale");
  command.text("--kubeconfig", "FILE", settings.kubeconfig,
               "How to reach the API server (default: the pod's service account)");
  command.text("--namespace", "NAME", settings.lease.lease_namespace,
               "The Lease's namespace (default: default)");
  command.text("--lease", "NAME", settings.lease.name, "The Lease's name (default: gpunode)");
  declare_whole_seconds(command, "--lease-duration", settings.lease.duration,
                        "When another controller may take over");
  const auto take_address = [options](const std::string& text) {
    const Result<ListenAddress> address = ListenAddress::parse(text);
    if (address) options->listen = *address;
    return address ? "" : address.error().message;
  };
  command.custom("--listen", "ADDR", take_address, "Where to serve metrics and probes (default: :9401)");
}

}  // namespace gpunode
