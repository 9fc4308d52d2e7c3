#include "diagnose/engine_rules.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "runtimes/engine_state.h"
#include "runtimes/gpu_route.h"

// Whether each container engine has an nvidia handler, and uses it.
namespace gpunode {
namespace {

using Affected = std::vector<const ExaminedContainer*>;

std::string list_handlers(const Engine& engine) {
  Strings names = engine.kind == EngineKind::crio ? Strings() : Strings{"runc"};
  for (const Handler& handler : engine.config.handlers) {
    if (handler.name != "runc" || engine.kind == EngineKind::crio) names.push_back(handler.name);
  }
  add_once(names, engine.config.default_handler);
  return fmt::format("handlers: {}; default: {}{}", join(names), engine.config.default_handler,
                     engine.config.cdi == false ? "; CDI off" : "");
}

void add_affected(Draft& draft, const Node& node, const Affected& affected) {
  for (const ExaminedContainer* examined : affected) {
    add_lack_of_driver(draft, node, *examined);
    draft.fix(recreate(*examined));
  }
}

// Containers that asked through CDI do not depend on a handler.
Affected affected_by(const Node& node, const Engine& engine) {
  Affected affected = node.lacking_driver(engine);
  std::erase_if(affected,
                [&](const ExaminedContainer* one) { return node.asks_through_cdi(one->container); });
  return affected;
}

// What the CRI plugin refuses does not stop the daemon, so only pods can show that it was accepted.
bool is_harmless(const Node& node, const Engine& engine, const ConfigFile& file) {
  if (file.refusal != ConfigRefusal::by_cri || !engine.pid) return false;
  return !engine.serves_kubernetes || (!has_unread_change(engine) && has_delivered_a_gpu(*node, engine));
}

std::string outlook(const Engine& engine, const ConfigFile& file) {
  if (!engine.pid) return {};
  if (file.refusal == ConfigRefusal::by_cri && !has_unread_change(engine))
    return fmt::format("{} runs, and its CRI plugin cannot start the pods.", engine.label());
  if (file.modified <= engine.started && file.refusal != ConfigRefusal::missing_import) return {};
  return fmt::format("{} still runs on what it read earlier. It will fail when it restarts.", engine.label());
}

bool invalid_files(const Node& node, const Engine& engine, Findings& out) {
  // While one engine runs, the files of a stopped one are leftovers.
  if (!engine.pid && engine.kind != EngineKind::podman && any_daemon_runs(*node->engines)) return true;
  bool is_invalid = false;
  for (const ConfigFile& file : engine.config.files) {
    if (file.error.empty() || is_harmless(node, engine, file)) continue;
    is_invalid = true;
    Draft& draft =
        out.raise("runtime-config-invalid", file.path,
                  fmt::format("{}'s configuration is invalid", engine.label()))
            .seen(file.path, file.error)
            .note(outlook(engine, file))
            .fix(engine.kind == EngineKind::podman
                     ? fmt::format("Correct {}.", file.path)
                     : fmt::format("Correct {}. Do not restart {} before that.", file.path, engine.label()))
            .fix("Check the result.", "sudo gpunode doctor");
    // A user's own file breaks only that user's containers.
    if (engine.flavour == Flavour::rootless) draft.as(Impact::workload);
  }
  return is_invalid;
}

// A pod that names a handler which the daemon lacks never gets a sandbox. Its RuntimeClass is not on the
// node.
bool may_await_handler(const Node& node, const Engine& engine, const ExaminedContainer& examined) {
  const Container& container = examined.container;
  if (node.engine_of(container) != &engine || !container.owner.is_pod() || container.sandbox_started ||
      !examined.view.is_absent())
    return false;
  if (examined.errors.empty())
    return node->target.is_named() && expects_gpu(examined) &&
           has(engine.unstarted_pods, container.owner.pod_uid);
  return std::ranges::any_of(examined.errors, [](const LoggedError& error) {
    return error.telling && !error.causes.empty() && error.causes.front() == "runtime-not-configured";
  });
}

Affected awaiting_handler(const Node& node, const Engine& engine) {
  Affected pods;
  for (const ExaminedContainer& examined : *node->containers) {
    if (may_await_handler(node, engine, examined)) pods.push_back(&examined);
  }
  return pods;
}

void add_awaiting(Draft& draft, const Affected& pods) {
  for (const ExaminedContainer* pod : pods) {
    draft.seen(describe(*pod), pod->errors.empty() ? "has no sandbox, and none of its containers has run"
                                                   : pod->errors.front().text);
    if (pod->errors.empty())
      draft.note(
          "That is how a pod with runtimeClassName nvidia fails without the handler. If its events do not "
          "say "
          "'no runtime for \"nvidia\" is configured', it has another fault.");
  }
}

bool some_container_logged(const Node& node, std::string_view id) {
  return std::ranges::any_of(*node->containers, [&](const ExaminedContainer& one) {
    return std::ranges::any_of(one.errors, [&](const LoggedError& error) { return has(error.causes, id); });
  });
}

void confined_engine(const Node& node, const Engine& engine, const Affected& affected, Findings& out) {
  Draft& draft = out.raise("engine-cannot-see-host-driver", engine.label(),
                           "Docker runs as a snap, which is confined away from the node's driver and toolkit")
                     .seen(fmt::format("dockerd (pid {})", engine.pid.value_or(0)),
                           "a snap; reads " + engine.config_path)
                     .fix(
                         "Replace the snap with Docker Engine's packages. Save its images and volumes first: "
                         "removing a snap deletes them.");
  add_affected(draft, node, affected);
}

FixStep point_at_gpunode(const Engine& engine, const Handler& handler) {
  action::ConfigureRuntime configure = configure_action(engine, action::RuntimeEdit::add_handler);
  configure.handler = handler.name;
  FixStep step = step_for("Have the handler run gpunode, or remove it.", configure);
  // A spare handler may be better removed.
  step.needs_decision = handler.name != "nvidia" && &handler != engine.config.nvidia_handler();
  return step;
}

void missing_binaries(const Engine& engine, Findings& out) {
  for (const Handler& handler : engine.config.handlers) {
    if (!handler.binary_missing) continue;
    // MicroK8s ships a spare handler, and the operator leaves several.
    const Handler* used = engine.config.nvidia_handler();
    out.raise("runtime-binary-missing", handler.binary,
              fmt::format("{}'s {} handler runs a program that is not there", engine.label(), handler.name))
        .as(&handler == used ? Severity::error : Severity::info)
        .seen(handler.file, fmt::format("{} runs {}", handler.name, handler.binary))
        .seen(handler.binary,
              contains(handler.binary, "/") ? "missing, or not executable" : "not on the daemon's PATH")
        .note(handler.name == engine.config.default_handler
                  ? "It is the default handler, so no new container can start, with or without a GPU."
                  : "")
        .fix(handler.binary.starts_with("/usr/local/nvidia/")
                 ? FixStep{.text = "The GPU Operator's toolkit pod installs it: read that pod's log. If the "
                                   "operator is gone, remove the handler."}
                 : point_at_gpunode(engine, handler))
        .fix(safe_restart(engine));
  }
}

bool has_working_container(const Node& node, const Engine& engine) {
  return std::ranges::any_of(*node->containers, [&](const ExaminedContainer& one) {
    return node.engine_of(one.container) == &engine && one.view.known() && is_injected(*one.view) &&
           !is_nvidia_binary(one.container.handler.value_or(""));
  });
}

// Whether GPUs reach this engine's containers in some other way, or nobody expects them to.
bool does_without_handler(const Node& node, const Engine& engine) {
  if (engine.has_gpus_hook || has_usable_cdi(node, engine) || has_working_container(node, engine) ||
      node->driver_files->layout == DriverLayout::gke)
    return true;
  // DRA writes a CDI spec only while a claim is in use. If it finds CDI off, a handler would not help.
  if (engine.serves_kubernetes && (acts_on_cdi(engine) || running_dra_driver(*node) != nullptr) &&
      uses_dra(*node) && !component_runs(*node, ComponentKind::device_plugin))
    return true;
  if (engine.serves_kubernetes)
    return node.plugin_uses_cdi() || find_service(*node->services, "nvidia-gpu-device-plugin") != nullptr;
  const bool has_other_use =
      node->slurm.known() || std::ranges::any_of(*node->engines, &Engine::serves_kubernetes);
  return engine.kind != EngineKind::docker || has_other_use;
}

Draft& raise_for_unread_file(const Engine& engine, Findings& out) {
  const ConfigFile& unread = engine.unread_files.front();
  const bool beside_generated =
      engine.generates_config() &&
      unread.path.starts_with(engine.config_path.substr(0, engine.config_path.rfind('.')));
  if (beside_generated && contains(unread.path, "tmpl") && unread.modified > engine.started) {
    return out
        .raise("runtime-restart-needed", engine.label(),
               fmt::format("{} has not been restarted since its template got the nvidia handler",
                           engine.label()))
        .seen(unread.path, "changed " + format_time(unread.modified));
  }
  if (beside_generated && !contains(unread.path, ".d/") && !contains(unread.path, "tmpl") &&
      !contains(unread.path, "template")) {
    return out
        .raise(
            "runtime-config-overwritten", engine.label(),
            fmt::format("{} wrote its configuration anew, and the nvidia handler was lost", engine.label()))
        .seen(unread.path, "an earlier copy, which has the handler");
  }
  return out
      .raise("runtime-config-wrong-file", engine.label(),
             fmt::format("the nvidia handler is in a file that {} does not read", engine.label()))
      .seen(unread.path, "has the nvidia handler, and is not read");
}

Draft& raise_for_no_handler(const Node& node, const Engine& engine, Findings& out) {
  if (!engine.unread_files.empty()) return raise_for_unread_file(engine, out);
  if (engine.generates_config() && engine.nvidia_handler_last_used) {
    return out
        .raise(
            "runtime-config-overwritten", engine.label(),
            fmt::format("{} wrote its configuration anew, and the nvidia handler was lost", engine.label()))
        .seen("running containers",
              "one got the handler at " + format_time(*engine.nvidia_handler_last_used));
  }
  if (engine.kind == EngineKind::docker && !node->toolkit->installed) {
    return out
        .raise("runtime-binary-missing", "nvidia-container-runtime-hook",
               "the NVIDIA Container Toolkit is not installed, so docker run --gpus fails")
        .seen("dockerd's PATH", "no nvidia-container-runtime-hook");
  }
  Draft& draft = out.raise("runtime-not-configured", engine.label(),
                           fmt::format("{} has no nvidia handler, so {} start without the driver",
                                       engine.label(), engine.serves_kubernetes ? "pods" : "containers"));
  if (!engine.config.ignored_table.empty()) draft.seen("ignored", engine.config.ignored_table);
  return draft;
}

void no_handler(const Node& node, const Engine& engine, const Affected& affected, Findings& out) {
  // The Operator installs its toolkit only once its driver is loaded.
  if (node.kind().driver_manager == DriverManager::gpu_operator && !node->module->loaded) return;
  const Affected awaiting = awaiting_handler(node, engine);
  const bool others_work = affected.empty() && does_without_handler(node, engine);
  if (others_work && awaiting.empty()) return;
  Draft& draft = (others_work && engine.unread_files.empty()
                      ? out.raise("runtime-not-configured", engine.label(),
                                  fmt::format("{} has no nvidia handler, so a pod that names it cannot start",
                                              engine.label()))
                      : raise_for_no_handler(node, engine, out))
                     .seen(engine.config_path, list_handlers(engine));
  add_awaiting(draft, awaiting);
  if (others_work)
    draft.as(Impact::workload)
        .note("Pods get their GPUs here without a handler, so it is enough to drop runtimeClassName.");
  if (engine.kind == EngineKind::docker && !node->toolkit->installed)
    draft.fix("Let gpunode answer to the names that docker run --gpus looks for.", action::InstallDropIns{});
  if (acts_on_cdi(engine) && node->cdi_specs.known() && node->cdi_specs->empty())
    draft.note(fmt::format(
        "{} acts on CDI, but there is no spec. What asks for GPUs by CDI name needs no handler, only a spec: "
        "`gpunode cdi generate` writes one, and so does gpunode's agent.",
        engine.label()));
  if (restart_hazard(engine).empty()) {
    add_configure_steps(draft, engine);
  } else {
    draft.fix(safe_restart(engine));
  }
  add_affected(draft, node, affected);
}

void displaced_handler(const Node& node, const Engine& engine, const Affected& affected, Findings& out) {
  Draft& draft =
      out.raise("runtime-config-overwritten", engine.label(),
                "an imported file replaces the table that has the nvidia handler")
          .seen(engine.config.displaced_by,
                "sets the CRI plugin's table; containerd 1.x does not merge it, but replaces all of it")
          .fix(fmt::format("Keep all CRI settings in one file: move those of {} into {}.",
                           engine.config.displaced_by, engine.config_path))
          .fix(safe_restart(engine));
  add_affected(draft, node, affected);
}

bool restart_needed(const Node& node, const Engine& engine, const Affected& affected, Findings& out) {
  const auto newer = std::ranges::find_if(engine.config.files, [&](const ConfigFile& file) {
    return file.names_nvidia && changed_since_start(engine, file);
  });
  if (newer == engine.config.files.end()) return false;
  // The handler is live if the daemon has used it; then the edit may have been about something else.
  const bool is_live = engine.nvidia_handler_last_used >= engine.started;
  const bool default_is_not =
      engine.config.defaults_to_nvidia() && std::ranges::any_of(affected, [&](const ExaminedContainer* one) {
        return one->container.handler_chosen() >= std::max(engine.started, newer->modified);
      });
  const bool reloaded =
      engine.nvidia_handler_last_used >= newer->modified && engine.kind != EngineKind::containerd;
  const Affected awaiting = awaiting_handler(node, engine);
  const bool has_victims = !affected.empty() || !awaiting.empty();
  if ((is_live && (!default_is_not || reloaded)) || (!has_victims && has_working_container(node, engine)))
    return false;
  const bool does_harm = has_victims || some_container_logged(node, "runtime-restart-needed");
  Draft& draft =
      out.raise("runtime-restart-needed", engine.label(),
                fmt::format("{} started before its nvidia handler was configured", engine.label()))
          .as(does_harm ? Severity::error : Severity::warning)
          .seen(newer->path, "changed " + format_time(newer->modified))
          .seen(fmt::format("{} (pid {})", engine.kind, engine.pid.value_or(0)),
                "started " + format_time(engine.started))
          .note(engine.kind != EngineKind::containerd && !does_harm
                    ? "If it was reloaded with SIGHUP since, which leaves no trace, nothing is wrong."
                    : "")
          .fix(safe_restart(engine));
  add_awaiting(draft, awaiting);
  add_affected(draft, node, affected);
  return true;
}

void prepared_since_start(const Node& node, const Engine& engine, const Affected& affected, Findings& out) {
  Draft& draft =
      out.raise("runtime-restart-needed", engine.label(),
                fmt::format("{} started before it was configured for GPUs", engine.label()))
          .seen(std::string(kRestartNeededFile), fmt::format("names pid {}", engine.pid.value_or(0)))
          .fix(safe_restart(engine));
  add_affected(draft, node, affected);
}

void older_than_handler(const Node& node, const Engine& engine, const ExaminedContainer& examined,
                        Findings& out) {
  const Container& container = examined.container;
  const std::optional<int64_t> created = container.handler_chosen();
  if (!created || !engine.config.defaults_to_nvidia() || is_nvidia_binary(container.handler.value_or("")))
    return;
  int64_t in_force = engine.started;
  for (const ConfigFile& file : engine.config.files) {
    if (file.names_nvidia && engine.kind != EngineKind::containerd)
      in_force = std::max(in_force, file.modified);  // Docker and CRI-O can reload it without a restart
  }
  if (*created >= in_force) return;
  Draft& draft =
      out.raise(
             "container-predates-runtime", subject_of(examined),
             fmt::format("a {} was created before nvidia became {}'s default handler, and keeps the old one",
                         container.owner.is_pod() ? "pod" : "container", engine.label()))
          .seen(engine.config.nvidia_handler()->file,
                fmt::format("the default is {}, in force since {}", engine.config.default_handler,
                            format_time(in_force)))
          .seen(describe(examined),
                fmt::format("{} {}", container.sandbox_started ? "its sandbox dates from" : "dates from",
                            format_time(*created)));
  add_affected(draft, node, {&examined});
}

void check_engine(const Node& node, const Engine& engine, Findings& out) {
  if (!engine.config.unreadable.empty()) return out.unchecked("runtime-config", engine.config.unreadable);
  if (invalid_files(node, engine, out) || !engine.pid) return;
  const Handler* handler = engine.config.nvidia_handler();
  if (node.may_have_gpus() || engine.config.defaults_to_nvidia()) missing_binaries(engine, out);
  if (!node.may_have_gpus()) return;
  const Affected affected = affected_by(node, engine);
  // If containerd's version is not known, only a container without the driver shows that it is 1.x.
  const bool displaced =
      !engine.config.displaced_by.empty() &&
      (handler == nullptr || (!affected.empty() && engine.nvidia_handler_last_used < engine.started));
  if (engine.flavour == Flavour::snap && (!affected.empty() || handler == nullptr ||
                                          some_container_logged(node, "engine-cannot-see-host-driver"))) {
    confined_engine(node, engine, affected, out);
  } else if (engine.restart_is_due) {
    prepared_since_start(node, engine, affected, out);
  } else if (displaced && (!affected.empty() || !does_without_handler(node, engine))) {
    displaced_handler(node, engine, affected, out);
  } else if (handler == nullptr) {
    no_handler(node, engine, affected, out);
  } else if (!restart_needed(node, engine, affected, out)) {
    for (const ExaminedContainer* examined : affected) older_than_handler(node, engine, *examined, out);
  }
}

void docker_desktop(const Node& node, Findings& out) {
  const Process* desktop = find_service(*node->services, "com.docker.backend");
  if (desktop == nullptr || node->system->wsl || !node.may_have_gpus()) return;
  const bool has_native = std::ranges::any_of(
      *node->engines, [](const Engine& engine) { return engine.kind == EngineKind::docker && engine.pid; });
  Draft& draft = out.raise("engine-cannot-see-host-driver", "Docker Desktop",
                           "Docker Desktop runs its containers in a virtual machine that has no GPU")
                     .as(has_native ? Severity::warning : Severity::error)
                     .seen("processes", fmt::format("com.docker.backend (pid {})", desktop->pid))
                     .note(
                         "Its daemon reads ~/.docker/daemon.json, not /etc/docker/daemon.json, and no "
                         "setting there gives it a GPU.");
  if (!has_native) draft.fix("Install Docker Engine on the machine itself.").usual_fix();
}

}  // namespace

bool has_delivered_a_gpu(const Snapshot& snapshot, const Engine& engine) {
  return std::ranges::any_of(*snapshot.containers, [&](const ExaminedContainer& one) {
    return one.container.owner.is_pod() && one.container.started >= engine.started && is_injected(*one.view);
  });
}

FixStep correct_before_restart(const Engine& engine, const std::string& hazard) {
  return {.text = fmt::format("Do not restart {} yet: it may not come back. First correct {}.",
                              engine.label(), hazard)};
}

FixStep safe_restart(const Engine& engine) {
  const std::string hazard = restart_hazard(engine);
  return hazard.empty() ? restart(engine) : correct_before_restart(engine, hazard);
}

void check_engines(const Node& node, Findings& out) {
  if (node.inside()) return;
  for (const Engine& engine : *node->engines) check_engine(node, engine, out);
  docker_desktop(node, out);
}

}  // namespace gpunode
