#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "knowledge/compatibility.h"

namespace gpunode {
namespace {

constexpr std::string_view kGpuKind = "nvidia.com/gpu";

using Specs = std::vector<const CdiSpec*>;

std::string folder_of(const CdiSpec& spec) { return canonical_cdi_folder(parent_of(spec.path)); }

// Its place among the folders, of which a later one wins; nothing if the spec is not read.
std::optional<size_t> priority_of(const CdiSpec& spec, const Strings& configured) {
  const Strings folders = cdi_folders_or_default(configured);
  const auto found = std::ranges::find(folders, folder_of(spec));
  return found == folders.end() || spec.path.ends_with(".yml")
             ? std::nullopt
             : std::optional<size_t>(found - folders.begin());
}

bool reads_cdi(const Engine& engine) {
  return (engine.pid || engine.kind == "podman") && engine.config.cdi != false;
}

bool is_searched(const Node& node, const CdiSpec& spec) {
  if (std::ranges::none_of(*node->engines, reads_cdi) || node->toolkit.mode == "cdi") {
    if (priority_of(spec, node->toolkit.cdi_folders)) return true;
  }
  return std::ranges::any_of(*node->engines, [&](const Engine& engine) {
    return reads_cdi(engine) && priority_of(spec, engine.config.cdi_folders);
  });
}

// Every one of its devices is defined again in the folder that wins.
bool is_shadowed(const CdiSpec& spec, const Specs& searched) {
  return folder_of(spec) == "/etc/cdi" && std::ranges::any_of(searched, [&](const CdiSpec* other) {
           return other->error.empty() && other->kind == spec.kind && folder_of(*other) == "/var/run/cdi" &&
                  std::ranges::all_of(spec.devices,
                                      [&](const std::string& name) { return has(other->devices, name); });
         });
}

FixStep regenerate(const Node& node, const CdiSpec& spec) {
  if (!spec.kind.empty() && spec.kind != kGpuKind) {
    return {
        .text = fmt::format(
            "Restart the pod that writes {}: the device plugin, the DRA driver or the operator's toolkit.",
            spec.path)};
  }
  const std::string& root = node->driver_files->root;
  return {.text = "Generate the spec again.",
          .command = fmt::format("sudo gpunode cdi generate{} --output={}",
                                 root.size() > 1 ? " --driver-root=" + shell_word(root) : "",
                                 shell_word(spec.path))};
}

void duplicates(const CdiSpec& spec, const Specs& searched, Findings& out) {
  for (const CdiSpec* other : searched) {
    if (other->path <= spec.path || other->kind != spec.kind || folder_of(*other) != folder_of(spec) ||
        !other->error.empty())
      continue;
    const auto both = std::ranges::find_first_of(spec.devices, other->devices);
    if (both == spec.devices.end()) continue;
    out.raise("cdi-spec-invalid", spec.path,
              "two CDI specs in one folder define the same device, so runtimes drop it")
        .seen(spec.path, fmt::format("defines {}={}", spec.kind, *both))
        .seen(other->path, "defines it too")
        .fix("Keep the one that is regenerated on this node, and move the other out of the folder.");
  }
}

void stale(const Node& node, const CdiSpec& spec, Findings& out) {
  Strings signs = spec.wrong_majors;
  if (!spec.missing_paths.empty())
    signs.push_back("names what is not there: " + join_some(spec.missing_paths, 3));
  for (const std::string& library : spec.libraries) {
    const std::string version = version_in_file_name(library);
    const bool is_old = !version.empty() && !node.driver_version().empty() &&
                        version != node.driver_version() && version != node->driver_files->version();
    if (is_old && library.starts_with("libcuda.so"))
      signs.push_back(
          fmt::format("was written for driver {}; the node has {}", version, node.driver_version()));
  }
  if (signs.empty()) return;
  Draft& draft = out.raise("cdi-spec-stale", spec.path,
                           "a CDI spec no longer fits the node, so containers that use it fail")
                     .fix(regenerate(node, spec));
  for (const std::string& sign : signs) draft.seen(spec.path, sign);
  if (spec.kind == kGpuKind)
    draft.fix(
        "Do that at every boot and driver upgrade, as gpunode-cdi.service does, and keep no other "
        "copy.");
}

void incomplete(const Node& node, const CdiSpec& spec, Findings& out) {
  if (spec.kind != kGpuKind || node->system->wsl || node->system->tegra) return;
  const auto lacks = [&](const Strings& names, std::string_view library) {
    return std::ranges::none_of(names, [&](const std::string& name) { return name.starts_with(library); });
  };
  const auto left_out = [&](std::string_view list) {
    Strings missing;
    for (const std::string_view library : words(list)) {
      if (lacks(spec.libraries, library) && !lacks(node->driver_files->libraries, library))
        missing.emplace_back(library);
    }
    return missing;
  };
  Strings missing = left_out("libcuda.so libnvidia-ml.so libnvidia-ptxjitcompiler.so");
  // A spec of devices alone, for images with their own libraries, is somebody's choice.
  if (spec.libraries.empty()) missing.clear();
  for (const char* path : {"/dev/nvidiactl", "/dev/nvidia-uvm"}) {
    if (!has(spec.device_nodes, path)) missing.emplace_back(path);
  }
  const bool breaks_cuda = !missing.empty();
  if (!breaks_cuda && !spec.libraries.empty())
    missing = left_out("libGLX_nvidia.so libEGL_nvidia.so libnvidia-glcore.so libnvidia-eglcore.so");
  if (missing.empty()) return;
  out.raise(
         "cdi-spec-incomplete", spec.path,
         breaks_cuda
             ? "a CDI spec leaves out parts of the driver that CUDA needs"
             : "a CDI spec leaves out the driver's graphics libraries, so rendering falls back to software")
      .seen(spec.path, "lacks " + join(missing))
      .fill("spec-file", spec.path);
}

void too_new(const CdiSpec& spec, const Engine& engine, Findings& out) {
  const std::string_view first = first_release_with_cdi(engine.kind, Version(spec.version));
  const Version version(engine.version);
  if (reads_cdi(engine) && !contains(engine.version, ".") && Version(spec.version) > Version("0.5.0")) {
    out.unchecked("cdi", fmt::format("{} has cdiVersion {}, and the version of {} is not known", spec.path,
                                     spec.version, engine.kind));
  }
  const bool has_any_cdi = version >= Version(first_release_with_cdi(engine.kind, Version("0.3.0")));
  if (!reads_cdi(engine) || !contains(engine.version, ".") || !has_any_cdi || version >= Version(first) ||
      !priority_of(spec, engine.config.cdi_folders))
    return;
  out.raise("cdi-spec-too-new", spec.path,
            fmt::format("{} {} cannot read a CDI spec of version {}, and drops all its devices", engine.kind,
                        engine.version, spec.version))
      .seen(spec.path, fmt::format("cdiVersion {}{}{}", spec.version,
                                   spec.newest_field.empty() ? "" : ", uses ", spec.newest_field))
      .seen(engine.kind, fmt::format("version {}; that spec needs {}", engine.version, first))
      .fill("spec-file", spec.path);
}

bool lacks_cdi(const Engine& engine) {
  const bool too_old =
      contains(engine.version, ".") &&
      Version(engine.version) < Version(first_release_with_cdi(engine.kind, Version("0.3.0")));
  return too_old || engine.config.cdi == false;
}

Draft& raise_lack_of_cdi(const Engine& engine, const std::string& subject, Findings& out) {
  const std::string_view first = first_release_with_cdi(engine.kind, Version("0.3.0"));
  const bool too_old = contains(engine.version, ".") && Version(engine.version) < Version(first);
  Draft& draft =
      out.raise("runtime-lacks-cdi-support", subject,
                fmt::format("GPUs are asked for through CDI, which {} does not act on", engine.label()));
  if (too_old)
    return draft.seen(engine.kind, "version " + engine.version)
        .fix(fmt::format("Upgrade {} to {} or newer.", engine.kind, first));
  return draft
      .seen(engine.config_path,
            engine.kind == "docker" ? "features.cdi is not true" : "enable_cdi is not true")
      .fix("Turn CDI on.", configure_command(engine, "--enable-cdi"))
      .fix(restart(engine));
}

void request(const Node& node, const ExaminedContainer& examined, const std::string& device,
             const Specs& searched, Findings& out) {
  const auto [kind, name] = cut(device, "=");
  if (kind == "runtime.nvidia.com/gpu") return;  // made in memory
  Strings names;
  for (const CdiSpec* spec : searched) {
    if (spec->kind == kind && spec->error.empty())
      names.insert(names.end(), spec->devices.begin(), spec->devices.end());
  }
  if (has(names, name)) return;
  if (names.empty()) {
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
        .seen(std::string(kind), "defines " + join_some(names, 6));
  }
}

void requests(const Node& node, const Specs& searched, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) {
    const Container& container = examined.container;
    if (examined.view.known() && is_injected(*examined.view)) continue;
    if (examined.view.is_unreadable() || !node.asks_through_cdi(container)) continue;
    const Engine* engine = node.engine_of(container);
    // The nvidia handler resolves CDI names by itself.
    if (engine != nullptr && lacks_cdi(*engine) && !is_nvidia_binary(container.handler.value_or(""))) {
      raise_lack_of_cdi(*engine, subject_of(examined), out)
          .seen(describe(examined),
                "asks for " +
                    (container.cdi_devices.empty() ? "a CDI device" : join_some(container.cdi_devices, 2)))
          .fix(recreate(examined));
      continue;
    }
    for (const std::string& device : container.cdi_devices) request(node, examined, device, searched, out);
  }
}

bool has_handler(const Node& node) {
  return std::ranges::any_of(*node->engines, [](const Engine& engine) {
    return engine.pid && engine.config.nvidia_handler() != nullptr;
  });
}

const Engine* podman_if_alone(const Node& node) {
  const auto podman = std::ranges::find(*node->engines, "podman", &Engine::kind);
  const bool alone =
      std::ranges::none_of(*node->engines, [](const Engine& engine) { return engine.pid.has_value(); });
  return alone && podman != node->engines->end() ? &*podman : nullptr;
}

// The setting by which the whole node relies on CDI, if there is one.
std::optional<Evidence> reliance_on_cdi(const Node& node) {
  if (node.plugin_uses_cdi())
    return Evidence{"the device plugin",
                    "DEVICE_LIST_STRATEGY=" + join(node->device_plugin->list_strategies, ",")};
  if (node->toolkit.mode == "cdi" && has_handler(node))
    return Evidence{node->toolkit.config_path, "mode = \"cdi\""};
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
                                                     : "outside the runtime's CDI folders")
        .fix(
            "Move it, as a .yaml or .json file, into a folder that the runtime reads, /etc/cdi as a rule; or "
            "add its folder to the runtime's "
            "cdi_spec_dirs (cdi-spec-dirs in Docker) and restart that. Keep no second copy.");
  }
  if (!reliance && podman_if_alone(node) == nullptr) return;
  Draft& draft = out.raise("cdi-spec-missing", "",
                           reliance ? "GPUs are handed out through CDI, and there is no CDI spec"
                                    : "Podman has no CDI spec, so it cannot give containers a GPU")
                     .seen("/etc/cdi, /var/run/cdi", "no spec of NVIDIA's");
  if (node.plugin_uses_cdi())
    draft.fix("The device plugin writes its own spec as it starts: restart it, and read its log.")
        .usual_fix();
  // Podman may be installed and never used for GPUs.
  draft.as(reliance ? Severity::error : Severity::info);
  if (reliance) draft.seen(reliance->source, reliance->observed);
}

}  // namespace

bool has_usable_cdi(const Node& node, const Engine& engine) {
  // A spec that is broken, or in the wrong place, has a finding of its own.
  return !lacks_cdi(engine) && (!node->cdi_specs->empty() || !node->cdi_specs.known());
}

void check_cdi(const Node& node, Findings& out) {
  if (node.inside() || !node->cdi_specs.known() || !node.may_have_gpus()) return;
  Specs searched;
  for (const CdiSpec& spec : *node->cdi_specs) {
    if (is_searched(node, spec)) searched.push_back(&spec);
  }
  for (const CdiSpec* spec : searched) {
    if (!spec->error.empty()) {
      out.raise("cdi-spec-invalid", spec->path, "a CDI spec is invalid, so runtimes ignore all its devices")
          .seen(spec->path, spec->error)
          .fix(regenerate(node, *spec));
      continue;
    }
    if (is_shadowed(*spec, searched)) continue;
    duplicates(*spec, searched, out);
    stale(node, *spec, out);
    incomplete(node, *spec, out);
    for (const Engine& engine : *node->engines) too_new(*spec, engine, out);
    if (spec->hooks_without_env.empty()) continue;
    out.raise("cdi-hook-inherits-env", spec->path,
              "a CDI hook has no environment of its own, so runc up to 1.2 gives it the container's")
        .seen(spec->path, "no env for " + join(spec->hooks_without_env))
        .fill("spec-file", spec->path);
  }
  engine_without_cdi(node, searched, out);
  if (std::ranges::count(node->gaps, "cdi", &Gap::area) > 0) return;
  requests(node, searched, out);
  node_without_spec(node, searched, out);
}

}  // namespace gpunode
