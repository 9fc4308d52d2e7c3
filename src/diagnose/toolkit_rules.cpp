#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"
#include "diagnose/rules.h"
#include "runtimes/gpu_route.h"

// The settings of the NVIDIA Container Toolkit.
namespace gpunode {
namespace {

std::string set_option(const Toolkit& toolkit, const std::string& assignment) {
  return fmt::format("sudo nvidia-ctk config --config-file {} --in-place --set {}",
                     shell_word(toolkit.config_path), shell_word(assignment));
}

// The legacy hook is what reads no-cgroups and ldconfig. From 1.18 the handler does without it.
bool uses_legacy_hook(const Toolkit& toolkit, const Engine& engine) {
  if (!engine.pid || toolkit.mode == "cdi" || toolkit.mode == "jit-cdi") return false;
  const bool handler_does = toolkit.mode == "legacy" || Version(toolkit.version) < Version("1.18");
  return engine.has_gpus_hook || (engine.config.nvidia_handler() != nullptr && handler_does);
}

void no_cgroups(const Node& node, const Engine& engine, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  if (engine.flavour == Flavour::rootless) {
    if (toolkit.no_cgroups || toolkit.user_config_has_no_cgroups || has_usable_cdi(node, engine)) return;
    out.raise("rootless-cgroup-denied", "docker",
              "rootless Docker may not edit device cgroups, so the NVIDIA hook fails")
        .seen(fmt::format("dockerd (pid {})", engine.pid.value_or(0)), "runs without root")
        .seen(toolkit.config_path.empty() ? "the toolkit" : toolkit.config_path,
              "no-cgroups is off, and there is no CDI spec to use instead");
    return;
  }
  if (node->system->user_namespace) {
    if (toolkit.no_cgroups || toolkit.config_path.empty()) return;
    out.raise("rootless-cgroup-denied", toolkit.config_path,
              "an unprivileged guest may not edit device cgroups, so the NVIDIA hook fails")
        .seen("/proc/1/uid_map", "this guest's root is not its host's")
        .seen(toolkit.config_path, "no-cgroups is off")
        .fix("Leave the device cgroup to the guest's host.",
             set_option(toolkit, "nvidia-container-cli.no-cgroups=true"));
    return;
  }
  // It does no harm where the runtime grants the devices itself.
  const bool granted_anyway =
      node->device_plugin->passes_device_specs ||
      std::ranges::any_of(*node->containers, [](const ExaminedContainer& one) {
        const bool allowed = one.view->denied_nodes.known() && one.view->denied_nodes->empty() &&
                             count_gpu_nodes(*one.view) > 0;
        return !one.container.privileged && (one.container.devices_in_spec || allowed);
      });
  const bool some_denied = std::ranges::any_of(
      *node->containers, [](const ExaminedContainer& one) { return !one.view->denied_nodes->empty(); });
  if (!toolkit.no_cgroups || (granted_anyway && !some_denied)) return;
  out.raise("no-cgroups-misset", toolkit.config_path,
            "the toolkit is told not to grant devices, so containers get GPUs that they may not open")
      .seen(toolkit.config_path, "no-cgroups = true")
      .seen(engine.label(), "runs as root")
      .fix("Turn the setting off. Rootless users keep it in a configuration of their own.",
           set_option(toolkit, "nvidia-container-cli.no-cgroups=false"))
      .fix("Recreate the GPU containers.");
}

void ldconfig_path(const Node& node, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  if (!toolkit.ldconfig_missing) return;
  // From 1.14 the toolkit adds or drops ".real" by itself.
  const auto plain = [](std::string_view path) { return std::string(cut(path, ".real").first); };
  const bool is_stock = plain(toolkit.ldconfig) == "@/sbin/ldconfig";
  const bool corrects_itself = Version(toolkit.version) >= Version("1.14") &&
                               "@" + plain(toolkit.ldconfig_instead) == plain(toolkit.ldconfig);
  if (corrects_itself || (is_stock && toolkit.ldconfig_instead.empty())) return;
  out.raise("ldconfig-hook-failed", toolkit.config_path,
            "the toolkit runs an ldconfig that this node does not have, so GPU containers do not start")
      .seen(toolkit.config_path, fmt::format("ldconfig = \"{}\"", toolkit.ldconfig))
      .seen(toolkit.ldconfig.substr(std::min<size_t>(1, toolkit.ldconfig.size())), "missing")
      .fix("Name the node's own ldconfig. Keep the @, or the image's would be run.",
           set_option(toolkit,
                      "nvidia-container-cli.ldconfig=@" +
                          (toolkit.ldconfig_instead.empty() ? "/sbin/ldconfig" : toolkit.ldconfig_instead)));
}

void hardened_bpf(const Node& node, Findings& out) {
  if (node->system->bpf_jit_harden != 2 || !node->system->cgroup_v2 || node->toolkit->no_cgroups) return;
  // The setting may have changed since such a container started.
  const bool has_worked = std::ranges::any_of(*node->containers, [](const ExaminedContainer& one) {
    return one.container.has_legacy_hook && one.container.pid;
  });
  out.raise("bpf-hardening-breaks-hook", "",
            "NVIDIA's hook cannot edit a device filter under a hardened BPF JIT")
      .as(has_worked ? Severity::warning : Severity::error)
      .seen("/proc/sys/net/core/bpf_jit_harden", "2");
}

// Other containers can work, through CDI or the handler, while --gpus has nothing to run.
void gpus_flag_without_hook(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Engine* engine = node.engine_of(examined.container);
  const auto refusal = std::ranges::find_if(
      examined.errors, [](const LoggedError& error) { return has(error.causes, "runtime-binary-missing"); });
  if (engine == nullptr || engine->kind != EngineKind::docker || engine->has_gpus_hook ||
      !examined.container.has_legacy_hook || examined.container.pid || refusal == examined.errors.end() ||
      out.any(
          [](const Finding& one) { return one.layer == Layer::runtime && one.severity == Severity::error; }))
    return;
  Draft& draft = out.raise("runtime-binary-missing", "nvidia-container-runtime-hook",
                           "a container asks with --gpus, and Docker has no hook for that")
                     .as(Impact::workload)
                     .seen(describe(examined), refusal->text)
                     .seen("dockerd's PATH", "no nvidia-container-runtime-hook");
  if (has_usable_cdi(node, *engine)) {
    draft.fix(
        "This node gives GPUs through CDI: create the container with --device nvidia.com/gpu=all instead.");
  } else {
    draft.fix("Let gpunode answer to the names that docker run --gpus looks for.", action::InstallDropIns{})
        .fix(safe_restart(*engine));
  }
}

void list_strategy(const Node& node, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  const auto raise = [&](const std::string& subject, bool by_mounts) -> Draft& {
    const std::string key = by_mounts ? "accept-nvidia-visible-devices-as-volume-mounts"
                                      : "accept-nvidia-visible-devices-envvar-when-unprivileged";
    return out
        .raise("device-list-strategy-mismatch", subject,
               "the device plugin names a pod's GPUs in a way that the toolkit is set to ignore")
        .seen(toolkit.config_path, key + " is false")
        .fix(by_mounts
                 ? FixStep{.text = "Have the toolkit accept volume mounts.",
                           .command = set_option(toolkit, key + "=true")}
                 : FixStep{
                       .text = "Set the plugin's DEVICE_LIST_STRATEGY to volume-mounts or cdi-cri. The "
                               "toolkit's setting keeps pods from "
                               "taking GPUs that they were not given, so leave it, and have it accept volume "
                               "mounts.",
                       .command =
                           toolkit.accepts_mounts
                               ? ""
                               : set_option(toolkit, "accept-nvidia-visible-devices-as-volume-mounts=true")});
  };
  const Strings& strategies = node->device_plugin->list_strategies;
  const auto ignored = [&](const std::string& name) {
    return (name == "envvar" && !toolkit.accepts_variable) ||
           (name == "volume-mounts" && !toolkit.accepts_mounts);
  };
  if (!strategies.empty() && std::ranges::all_of(strategies, ignored)) {
    raise("", has(strategies, "volume-mounts"))
        .seen("the device plugin", "DEVICE_LIST_STRATEGY=" + join(strategies, ","));
  }
  for (const ExaminedContainer& examined : *node->containers) {
    const Container& container = examined.container;
    if (!container.owner.is_pod() || !node.lacks_driver(examined) ||
        !is_nvidia_binary(container.handler.value_or("nvidia")))
      continue;
    const bool by_mounts = container.delivery == Delivery::mounts ||
                           has(container.visible_devices(), "/var/run/nvidia-container-devices");
    if (by_mounts ? toolkit.accepts_mounts
                  : toolkit.accepts_variable || container.privileged || container.delivery == Delivery::cdi)
      continue;
    add_lack_of_driver(raise(subject_of(examined), by_mounts).fix(recreate(examined)), node, examined);
  }
}

// Who hands out the GPUs without needing NVIDIA_VISIBLE_DEVICES; "" if the node depends on that variable, as
// it does with the defaults of NVIDIA's device plugin.
std::string who_needs_no_variable(const Node& node) {
  const Process* plugin = running_device_plugin(*node);
  if (plugin == nullptr) return running_dra_driver(*node) != nullptr ? "a DRA driver" : "";
  if (find_service(*node->services, "nvidia-device-plugin") == nullptr)
    return is_named(*plugin, kAgentProcess) ? "gpunode's agent" : "";
  const Strings& strategies = node->device_plugin->list_strategies;
  const bool by_mounts = has(strategies, "volume-mounts") && node->toolkit->accepts_mounts;
  return node.plugin_uses_cdi() || (by_mounts && !has(strategies, "envvar")) ? "the device plugin" : "";
}

void open_handler(const Node& node, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  const Engine* engine = kubelets_engine(*node->engines);
  if (engine == nullptr || !has_working_handler(*engine) || !node->toolkit.known() ||
      !toolkit.accepts_variable)
    return;
  const std::string allocator = who_needs_no_variable(node);
  if (allocator.empty()) return;
  const Handler& handler = *engine->config.nvidia_handler();
  const std::string key = "accept-nvidia-visible-devices-envvar-when-unprivileged";
  Draft& draft =
      out.raise("handler-open-to-all-pods", "",
                "a pod that asks for no GPU can get all of them through NVIDIA_VISIBLE_DEVICES")
          .seen(handler.file, engine->config.defaults_to_nvidia()
                                  ? fmt::format("the default handler is {}", handler.name)
                                  : fmt::format("has the handler {}, for any pod that names its RuntimeClass",
                                                handler.name))
          .seen(toolkit.config_path.empty() ? "the handler's settings" : toolkit.config_path,
                key + " is not false")
          .note(fmt::format("Here {} hands out the GPUs, and can do without that variable.", allocator));
  if (find_service(*node->services, kAgentProcess) == nullptr && !toolkit.config_path.empty())
    draft.fix(
        "Have the handler ignore the variable of an unprivileged container. Under the GPU Operator, set that "
        "in toolkit.env.",
        set_option(toolkit, key + "=false"));
}

}  // namespace

void check_toolkit(const Node& node, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  if (node.inside() || !node.may_have_gpus()) return;
  if (!toolkit.unreadable.empty()) return out.unchecked("runtime-config", toolkit.unreadable);
  if (!toolkit.config_error.empty()) {
    out.raise("runtime-config-invalid", toolkit.config_path,
              "the NVIDIA Container Toolkit's configuration is invalid, so its handler and hook fail")
        .seen(toolkit.config_path, toolkit.config_error)
        .fix(fmt::format("Correct {}. No restart is needed.", toolkit.config_path));
    return;
  }
  for (const ExaminedContainer& examined : *node->containers) gpus_flag_without_hook(node, examined, out);
  bool hook_is_used = false;
  for (const Engine& engine : *node->engines) {
    if (!uses_legacy_hook(toolkit, engine)) continue;
    hook_is_used = true;
    no_cgroups(node, engine, out);
  }
  if (hook_is_used) {
    ldconfig_path(node, out);
    hardened_bpf(node, out);
  }
  if (!toolkit.config_path.empty()) list_strategy(node, out);
  open_handler(node, out);
}

}  // namespace gpunode
