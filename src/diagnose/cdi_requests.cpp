#include "diagnose/cdi_requests.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"
#include "diagnose/rules.h"
#include "knowledge/compatibility.h"
#include "runtimes/engine_state.h"

namespace gpunode {
namespace {

std::string_view first_release_with_any_cdi(const Engine& engine) {
  return first_release_with_cdi(name_of(engine.kind), Version("0.3.0"));
}

bool predates_cdi(const Engine& engine) {
  return contains(engine.version, ".") &&
         Version(engine.version) < Version(first_release_with_any_cdi(engine));
}

bool lacks_cdi(const Engine& engine) { return predates_cdi(engine) || engine.config.cdi == false; }

Draft& raise_lack_of_cdi(const Engine& engine, const std::string& subject, Findings& out) {
  Draft& draft =
      out.raise("runtime-lacks-cdi-support", subject,
                fmt::format("GPUs are asked for through CDI, which {} does not act on", engine.label()));
  if (predates_cdi(engine))
    return draft.seen(std::string(name_of(engine.kind)), "version " + engine.version)
        .fix(fmt::format("Upgrade {} to {} or newer.", engine.kind, first_release_with_any_cdi(engine)));
  return draft
      .seen(engine.config_path,
            engine.kind == EngineKind::docker ? "features.cdi is not true" : "enable_cdi is not true")
      .fix("Turn CDI on.", configure_action(engine, action::RuntimeEdit::enable_cdi))
      .fix(safe_restart(engine));
}

struct KindIndex {
  std::set<std::string_view> names;
  std::string sample;  // the first of them, for a report
};
using DevicesByKind = std::map<std::string_view, KindIndex>;

DevicesByKind index_devices(const Specs& searched) {
  std::map<std::string_view, Strings> lists;
  DevicesByKind index;
  for (const CdiSpec* spec : searched) {
    if (!spec->error.empty()) continue;
    for (const std::string& name : spec->devices) {
      lists[spec->kind].push_back(name);
      index[spec->kind].names.insert(name);
    }
  }
  for (const auto& [kind, names] : lists) index[kind].sample = join_some(names, 6);
  return index;
}

void request(const Node& node, const ExaminedContainer& examined, const std::string& device,
             const DevicesByKind& defined, Findings& out) {
  const auto [kind, name] = cut(device, "=");
  if (kind == "runtime.nvidia.com/gpu") return;  // the toolkit generates this kind in memory
  const auto of_kind = defined.find(kind);
  if (of_kind != defined.end() && of_kind->second.names.contains(name)) return;
  if (of_kind == defined.end()) {
    out.raise("cdi-spec-missing", subject_of(examined),
              fmt::format("a container asks for a CDI device of the kind {}, and no spec defines that kind",
                          kind))
        .seen(describe(examined), "asks for " + device)
        .seen("/etc/cdi, /var/run/cdi", "no spec of that kind")
        .fix(regenerate(node, {.path = "/var/run/cdi/nvidia.yaml", .kind = std::string(kind)}))
        .fix(recreate(examined));
  } else {
    out.raise("cdi-device-name-unknown", subject_of(examined),
              fmt::format("a container asks for a CDI device that the spec of {} does not define", kind))
        .seen(describe(examined), "asks for " + device)
        .seen(std::string(kind), "defines " + of_kind->second.sample);
  }
}

// The file says that CDI is on, a container shows that it is not, and the daemon has not read that file.
bool awaits_restart(const Node& node, const Engine& engine, const ExaminedContainer& examined,
                    Findings& out) {
  const auto newer = std::ranges::find_if(
      engine.config.files, [&](const ConfigFile& file) { return changed_since_start(engine, file); });
  const bool is_opt_in = engine.kind == EngineKind::containerd && Version(engine.version) < Version("2");
  if (!engine.pid || !is_opt_in || newer == engine.config.files.end() || !examined.view.known() ||
      is_nvidia_binary(examined.container.handler.value_or("")))
    return false;
  Draft& draft = out.raise("runtime-restart-needed", engine.label(),
                           fmt::format("{} started before CDI was turned on", engine.label()))
                     .seen(newer->path, "changed " + format_time(newer->modified))
                     .seen(fmt::format("{} (pid {})", engine.kind, engine.pid.value_or(0)),
                           "started " + format_time(engine.started))
                     .fix(safe_restart(engine))
                     .fix(recreate(examined));
  add_lack_of_driver(draft, node, examined);
  return true;
}

void requests(const Node& node, const Specs& searched, Findings& out) {
  const DevicesByKind defined = index_devices(searched);
  for (const ExaminedContainer& examined : *node->containers) {
    const Container& container = examined.container;
    if (examined.view.known() && is_injected(*examined.view)) continue;
    if (examined.view.is_unreadable() || !node.asks_through_cdi(container)) continue;
    const Engine* engine = node.engine_of(container);
    // The nvidia handler resolves CDI names by itself, but never learns those of a claim.
    const bool handler_steps_in =
        container.claims.empty() && is_nvidia_binary(container.handler.value_or(""));
    if (engine != nullptr && lacks_cdi(*engine) && !handler_steps_in) {
      raise_lack_of_cdi(*engine, subject_of(examined), out)
          .seen(describe(examined),
                "asks for " +
                    (container.cdi_devices.empty() ? "a CDI device" : join_some(container.cdi_devices, 2)))
          .fix(recreate(examined));
      continue;
    }
    if (engine != nullptr && awaits_restart(node, *engine, examined, out)) continue;
    if (!container.claims.empty()) continue;  // a claim's spec is its driver's to write
    for (const std::string& device : container.cdi_devices) request(node, examined, device, defined, out);
  }
}

bool has_handler(const Node& node) {
  return std::ranges::any_of(*node->engines, [](const Engine& engine) {
    return engine.pid && engine.config.nvidia_handler() != nullptr;
  });
}

const Engine* podman_if_alone(const Node& node) {
  const auto podman = std::ranges::find(*node->engines, EngineKind::podman, &Engine::kind);
  return !any_daemon_runs(*node->engines) && podman != node->engines->end() ? &*podman : nullptr;
}

// The setting by which the whole node relies on CDI, if there is one.
std::optional<Evidence> reliance_on_cdi(const Node& node) {
  if (node.plugin_uses_cdi())
    return Evidence{"the device plugin",
                    "DEVICE_LIST_STRATEGY=" + join(node->device_plugin->list_strategies, ",")};
  if (node->toolkit->mode == "cdi" && has_handler(node))
    return Evidence{node->toolkit->config_path, "mode = \"cdi\""};
  return std::nullopt;
}

void engine_without_cdi(const Node& node, const Specs& searched, Findings& out) {
  for (const Engine& engine : *node->engines) {
    if (!lacks_cdi(engine)) continue;
    // The nvidia handler acts on annotations by itself.
    const bool handler_steps_in = engine.config.nvidia_handler() != nullptr &&
                                  has(node->device_plugin->list_strategies, "cdi-annotations");
    if (engine.serves_kubernetes && node.plugin_uses_cdi() && !handler_steps_in) {
      raise_lack_of_cdi(engine, "", out).seen("the device plugin", "hands out GPUs as CDI devices");
    } else if (engine.serves_kubernetes && running_dra_driver(*node) != nullptr) {
      raise_lack_of_cdi(engine, "", out).seen("the DRA driver", "hands out GPUs as CDI devices");
    } else if (&engine == podman_if_alone(node) && !searched.empty()) {
      raise_lack_of_cdi(engine, "", out).seen(searched.front()->path, "a CDI spec for the GPUs");
    }
  }
}

void node_without_spec(const Node& node, const Specs& searched, Findings& out) {
  if (std::ranges::any_of(searched, [](const CdiSpec* spec) { return spec->error.empty(); })) return;
  const std::optional<Evidence> reliance = reliance_on_cdi(node);
  const bool asked_for = std::ranges::any_of(
      *node->containers, [&](const ExaminedContainer& one) { return node.asks_through_cdi(one.container); });
  for (const CdiSpec& spec : *node->cdi_specs) {
    if (!spec.error.empty()) continue;
    out.raise("cdi-spec-dir-not-searched", spec.path,
              "the only CDI spec for the GPUs is where no runtime looks")
        .as(reliance || asked_for || !has_handler(node) ? Severity::error : Severity::info)
        .seen(spec.path, spec.path.ends_with(".yml") ? "only files named *.yaml or *.json are read"
                                                     : "outside the runtime's CDI directories")
        .fix(
            "Move it, as a .yaml or .json file, into a directory that the runtime reads, /etc/cdi as a rule; "
            "or "
            "add its directory to the runtime's "
            "cdi_spec_dirs (cdi-spec-dirs in Docker) and restart that. Keep no second copy.");
  }
  if (!reliance && podman_if_alone(node) == nullptr) return;
  Draft& draft = out.raise("cdi-spec-missing", "",
                           reliance ? "GPUs are handed out through CDI, and there is no CDI spec"
                                    : "Podman has no CDI spec, so it cannot give containers a GPU")
                     .seen("/etc/cdi, /var/run/cdi", "no spec of NVIDIA's");
  if (node.plugin_uses_cdi()) {
    draft.fix("The device plugin writes its own spec as it starts: restart it, and read its log.");
    // Its pods ask for the plugin's own kind, which a spec of gpunode's would not define.
    for (FixStep step : find_entry("cdi-spec-missing")->fix) {
      step.needs_decision = true;
      draft.fix(step);
    }
  }
  // Podman may be installed and never used for GPUs.
  draft.as(reliance ? Severity::error : Severity::info);
  if (reliance) draft.seen(reliance->source, reliance->observed);
}

}  // namespace

bool has_usable_cdi(const Node& node, const Engine& engine) {
  // A spec that is broken, or in the wrong place, has a finding of its own.
  return !lacks_cdi(engine) && (!node->cdi_specs->empty() || !node->cdi_specs.known());
}

void check_cdi_requests(const Node& node, const Specs& searched, Findings& out) {
  engine_without_cdi(node, searched, out);
  if (std::ranges::count(node->gaps, "cdi", &Gap::area) > 0) return;
  requests(node, searched, out);
  node_without_spec(node, searched, out);
}

}  // namespace gpunode
