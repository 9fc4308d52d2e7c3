#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"
#include "diagnose/rules.h"

// A part of the stack that is down is a finding, even when no rule knows why.
namespace gpunode {
namespace {

// A driver pod compiles its module, and the other pods wait for it.
constexpr int64_t kTimeForPodsToStart = 900;
constexpr int64_t kTimeForDaemonsToStart = 300;

bool any_is(const Node& node, ComponentState state) {
  return std::ranges::count(*node->components, state, &Component::state) > 0;
}

// Whether a fault of the node itself has been found, from which a component's failure may follow.
bool node_fault_explains(const Node& node, const Findings& out) {
  const bool lost_a_gpu =
      std::ranges::any_of(node->driver.gpus, [](const Gpu& gpu) { return gpu.fault.has_value(); });
  return out.any([&](const Finding& finding) {
    const Impact impact = finding.effect.impact;
    return finding.severity == Severity::error &&
           (impact == Impact::node || (impact == Impact::gpu && lost_a_gpu));
  });
}

std::string describe_state(const Component& component) {
  const std::string& container = component.owner.container_name;
  if (component.state == ComponentState::no_sandbox) return "the runtime has not created its sandbox";
  if (container.empty()) return "none of its containers has started";
  return component.state == ComponentState::ended
             ? fmt::format("its container {} has stopped", container)
             : fmt::format("it still waits in its init container {}", container);
}

FixStep read_pod_log(const Component& component) {
  const Owner& pod = component.owner;
  const std::string kubectl = "kubectl -n " + shell_word(pod.pod_namespace);
  if (pod.pod_name.starts_with('-')) return {.text = "Read its log."};
  if (pod.container_name.empty()) {
    return {.text = "Read its events.",
            .command = fmt::format("{} describe pod {}", kubectl, shell_word(pod.pod_name)),
            .is_remote = true};
  }
  return {.text = "Read the end of its log.",
          .command = fmt::format("{} logs {} -c {} --tail 50", kubectl, shell_word(pod.pod_name),
                                 shell_word(pod.container_name)),
          .is_remote = true};
}

void pod_down(const Node& node, const Component& component, Findings& out) {
  const std::string pod = component.owner.label();
  const bool is_replaced = component.kind != ComponentKind::addon && component_runs(*node, component.kind);
  if (is_replaced ||
      out.any([&](const Finding& one) { return one.severity != Severity::info && has(one.subjects, pod); }))
    return;
  // The Operator's pods wait for each other, so one that has stopped is the cause.
  if (component.state == ComponentState::waiting && any_is(node, ComponentState::ended)) return;
  if (component.state != ComponentState::ended && component.since + kTimeForPodsToStart > node->system->now)
    return out.unchecked("kubelet", fmt::format("the {} {} is still starting", component.kind, pod));
  // While something offers the GPUs, the node works. So a tenant's pod of such a name cannot make it unfit.
  const bool offers_gpus =
      component_runs(*node, ComponentKind::device_plugin) || component_runs(*node, ComponentKind::dra_driver);
  const bool is_needed = component.kind != ComponentKind::addon ||
                         (component.state == ComponentState::ended && any_is(node, ComponentState::waiting));
  const Severity severity = offers_gpus || !is_needed ? Severity::warning : Severity::error;
  // With a target, other pods' logs are not read, so a rule might well have known the cause.
  const auto is_this_pod = [&](const ExaminedContainer& one) { return subject_of(one) == pod; };
  if (severity == Severity::warning && node->target.is_named() &&
      std::ranges::none_of(*node->containers, is_this_pod))
    return;
  out.raise("gpu-component-down", pod, fmt::format("the GPU stack's {} is down", component.kind))
      .as(severity)
      .seen("pod " + pod, describe_state(component))
      .seen("its log", component.log)
      .fix(read_pod_log(component));
}

void slurmd_down(const Node& node, const Component& slurmd, Findings& out) {
  if (slurmd.since + kTimeForDaemonsToStart > node->system->now)
    return out.unchecked("slurm", "slurmd does not run yet, and the node has only just booted");
  // Only a slurmd that is down is judged by that: Slurm's versions differ in what they accept.
  const std::string& refusal = node->slurm->gres_refusal;
  const bool gres_is_wrong = !refusal.empty() || has(slurmd.causes, "slurm-gres-mismatch");
  Draft& draft = out.raise(gres_is_wrong ? "slurm-gres-mismatch" : "gpu-component-down", "slurmd",
                           gres_is_wrong ? "slurmd has exited over its gres.conf"
                                         : "slurmd is down, so the node gets no jobs")
                     .as(Stops::slurm_registration)
                     .seen("processes", "no slurmd")
                     .seen(node->slurm->slurm_conf, "gives this node GPUs");
  if (!refusal.empty())
    draft.seen(node->slurm->gres_conf, refusal).fix("Correct those lines. With AutoDetect, they can all go.");
  draft
      .fix("Read the end of its log.",
           slurmd.log.empty() ? "journalctl -u slurmd -n 50" : "sudo tail -n 50 " + shell_word(slurmd.log))
      .fix("Start it again, once the cause is mended.", action::RestartUnit{.unit = "slurmd"});
}

void plugin_not_registered(const Node& node, Findings& out) {
  const Process* plugin = running_device_plugin(*node);
  const Process* kubelet = find_kubelet(*node->services);
  // The agent says itself why it offers nothing. A kubelet in a container, as under kind, has its own files.
  if (plugin == nullptr || is_named(*plugin, kAgentProcess) || kubelet == nullptr || kubelet->inner_pid ||
      node->checkpoint.is_unreadable() || !node->checkpoint->resources.empty() ||
      component_runs(*node, ComponentKind::dra_driver))
    return;
  const int64_t boot = node->system->boot_time;
  if (std::max(plugin->started(boot), kubelet->started(boot)) + kTimeForDaemonsToStart > node->system->now)
    return;
  const Component* pod = find_component(*node, ComponentKind::device_plugin);
  out.raise("gpu-component-down", pod != nullptr ? pod->owner.label() : plugin->name,
            "the device plugin runs, and has not registered any GPU with the kubelet")
      .seen("processes", fmt::format("{} (pid {})", plugin->name, plugin->pid))
      .seen("the kubelet's checkpoint", "has no NVIDIA resource")
      .fix(pod != nullptr ? read_pod_log(*pod) : FixStep{.text = "Read the end of its log."})
      .fix("Restart the plugin. It registers only when it starts, or when the kubelet does.");
}

void runtime_down(const Node& node, Findings& out) {
  const Process* kubelet = find_kubelet(*node->services);
  const auto is_daemon = [](const Engine& engine) { return engine.kind != EngineKind::podman; };
  const auto first = std::ranges::find_if(*node->engines, is_daemon);
  if (kubelet == nullptr || first == node->engines->end() ||
      std::ranges::any_of(*node->engines, [](const Engine& engine) { return engine.pid.has_value(); }) ||
      kubelet->started(node->system->boot_time) + kTimeForDaemonsToStart > node->system->now)
    return;
  out.raise("gpu-component-down", first->label(), "the kubelet runs, and its container runtime does not")
      .as(Stops::containers)
      .seen("processes", fmt::format("{} runs; no {}", kubelet->name, first->kind))
      .fix("Read the end of its log.",
           first->unit.empty() ? "" : fmt::format("journalctl -u {} -n 50", shell_word(first->unit)))
      .fix(safe_restart(*first));
}

void injection_failed(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const std::string subject = subject_of(examined);
  if (!examined.container.injection_failed || out.any([&](const Finding& one) {
        return one.severity == Severity::error && has(one.subjects, subject);
      }))
    return;
  const Engine* engine = node.engine_of(examined.container);
  out.raise("gpu-component-down", subject, "the runtime fails while it puts a GPU into a container")
      .as(Impact::workload)  // the container's own settings can be the cause
      .seen(describe(examined), "its start error comes from NVIDIA's hook or from CDI")
      .fix(examined.container.owner.is_pod()
               ? read_pod_log({.owner = {.pod_namespace = examined.container.owner.pod_namespace,
                                         .pod_name = examined.container.owner.pod_name}})
               : FixStep{.text = "Read the error.",
                         .command = engine != nullptr && engine->kind == EngineKind::docker
                                        ? "docker inspect --format '{{.State.Error}}' " +
                                              shell_word(examined.container.owner.container_id.substr(0, 12))
                                        : ""})
      .fix("See whether a plain GPU container starts.", "sudo gpunode check container");
}

}  // namespace

void check_components(const Node& node, Findings& out) {
  if (node.inside() || !node.may_have_gpus() || node_fault_explains(node, out)) return;
  for (const Component& component : *node->components) {
    if (component.state == ComponentState::running) continue;
    if (component.kind == ComponentKind::slurmd) {
      slurmd_down(node, component, out);
    } else {
      pod_down(node, component, out);
    }
  }
  plugin_not_registered(node, out);
  runtime_down(node, out);
  for (const ExaminedContainer& examined : *node->containers) injection_failed(node, examined, out);
}

}  // namespace gpunode
