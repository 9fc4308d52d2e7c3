#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/cdi_requests.h"
#include "diagnose/rules.h"
#include "knowledge/compatibility.h"
#include "runtimes/cdi_schema.h"

namespace gpunode {
namespace {

constexpr std::string_view kGpuKind = "nvidia.com/gpu";

std::string directory_of(const CdiSpec& spec) { return canonical_cdi_directory(parent_of(spec.path)); }

// The index of the spec's directory, where a later directory wins; nothing if the spec is not read.
std::optional<size_t> priority_of(const CdiSpec& spec, const Strings& configured) {
  const Strings directories = cdi_directories_or_default(configured);
  const auto found = std::ranges::find(directories, directory_of(spec));
  return found == directories.end() || spec.path.ends_with(".yml")
             ? std::nullopt
             : std::optional<size_t>(found - directories.begin());
}

bool reads_cdi(const Engine& engine) {
  return (engine.pid || engine.kind == EngineKind::podman) && engine.config.cdi != false;
}

bool toolkit_reads_cdi(const Node& node) {
  return std::ranges::none_of(*node->engines, reads_cdi) || node->toolkit->mode == "cdi";
}

bool is_searched(const Node& node, const CdiSpec& spec) {
  if (toolkit_reads_cdi(node) && priority_of(spec, node->toolkit->cdi_folders)) return true;
  return std::ranges::any_of(*node->engines, [&](const Engine& engine) {
    return reads_cdi(engine) && priority_of(spec, engine.config.cdi_folders);
  });
}

// Whether every reader of the spec finds all its devices in a directory of higher priority.
bool is_shadowed(const Node& node, const CdiSpec& spec, const Specs& searched) {
  const auto loses_in = [&](const Strings& directories) {
    const std::optional<size_t> own = priority_of(spec, directories);
    return !own || std::ranges::any_of(searched, [&](const CdiSpec* other) {
      return other->error.empty() && other->kind == spec.kind && priority_of(*other, directories) > own &&
             std::ranges::all_of(spec.devices,
                                 [&](const std::string& name) { return has(other->devices, name); });
    });
  };
  return (!toolkit_reads_cdi(node) || loses_in(node->toolkit->cdi_folders)) &&
         std::ranges::all_of(*node->engines, [&](const Engine& engine) {
           return !reads_cdi(engine) || loses_in(engine.config.cdi_folders);
         });
}

// A warning, since later releases of the CDI library follow the link.
void behind_link(const CdiSpec& spec, Findings& out) {
  if (!spec.folder_is_link) return;
  out.raise("cdi-spec-dir-not-searched", spec.path,
            "a CDI directory is a symbolic link, which runtimes with a CDI library up to 1.1.0 do not follow")
      .as(Severity::warning)
      .seen(parent_of(spec.path), "a symbolic link")
      .fix("Make it a directory. The specs in it may be links.");
}

void duplicates(const CdiSpec& spec, const Specs& searched, Findings& out) {
  for (const CdiSpec* other : searched) {
    if (other->path <= spec.path || other->kind != spec.kind || directory_of(*other) != directory_of(spec) ||
        !other->error.empty())
      continue;
    const auto both = std::ranges::find_first_of(spec.devices, other->devices);
    if (both == spec.devices.end()) continue;
    out.raise("cdi-spec-invalid", spec.path,
              "two CDI specs in one directory define the same device, so runtimes drop it")
        .seen(spec.path, fmt::format("defines {}={}", spec.kind, *both))
        .seen(other->path, "defines it too")
        .fix("Keep the one that is regenerated on this node, and move the other out of the directory.");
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
  // A spec with devices only is deliberate: it serves images that bring their own libraries.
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

// `cdi generate` would replace a spec of another kind with one of nvidia.com/gpu.
void advise_rewrite(Draft& draft, const CdiSpec& spec, std::string_view for_another_kind) {
  if (spec.kind != kGpuKind)
    draft.fix(fmt::format("{} the program that writes {}.", for_another_kind, spec.path));
  draft.fill("spec-file", spec.path);
}

void too_new(const CdiSpec& spec, const Engine& engine, Findings& out) {
  const std::string_view first = first_release_with_cdi(name_of(engine.kind), Version(spec.version));
  const Version version(engine.version);
  if (reads_cdi(engine) && !contains(engine.version, ".") && Version(spec.version) > Version("0.5.0")) {
    out.unchecked("cdi", fmt::format("{} has cdiVersion {}, and the version of {} is not known", spec.path,
                                     spec.version, engine.kind));
  }
  if (reads_cdi(engine) && is_later_cdi_version(spec.version))
    out.unchecked("cdi", fmt::format("{} has cdiVersion {}, which is later than any that gpunode knows",
                                     spec.path, spec.version));
  const bool has_any_cdi = version >= Version(first_release_with_cdi(name_of(engine.kind), Version("0.3.0")));
  const bool has_backport = engine.kind == EngineKind::docker && version.first() == 25 &&
                            version >= Version("25.0.17") && Version(spec.version) <= Version("0.8.0");
  if (!reads_cdi(engine) || !contains(engine.version, ".") || !has_any_cdi || has_backport ||
      version >= Version(first) || !priority_of(spec, engine.config.cdi_folders))
    return;
  Draft& draft =
      out.raise("cdi-spec-too-new", spec.path,
                fmt::format("{} {} cannot read a CDI spec of version {}, and drops all its devices",
                            engine.kind, engine.version, spec.version))
          .seen(spec.path, fmt::format("cdiVersion {}{}{}", spec.version,
                                       spec.newest_field.empty() ? "" : ", uses ", spec.newest_field))
          .seen(std::string(name_of(engine.kind)),
                fmt::format("version {}; that spec needs {}", engine.version, first));
  advise_rewrite(draft, spec, "Upgrade the runtime, or turn the newer fields off in");
}

}  // namespace

FixStep regenerate(const Node& node, const CdiSpec& spec) {
  if (!spec.kind.empty() && spec.kind != kGpuKind) {
    return {
        .text = fmt::format(
            "Restart the pod that writes {}: the device plugin, the DRA driver or the operator's toolkit.",
            spec.path)};
  }
  const std::string& root = node->driver_files->root;
  FixStep step =
      step_for("Generate the spec again.",
               action::WriteCdiSpec{.path = spec.path, .driver_root = root.size() > 1 ? root : ""});
  // A spec that cannot be parsed has no kind, and may be another program's.
  step.needs_decision = spec.kind.empty() && !base_name(spec.path).starts_with("nvidia");
  return step;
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
    duplicates(*spec, searched, out);
    if (is_shadowed(node, *spec, searched)) continue;
    behind_link(*spec, out);
    stale(node, *spec, out);
    incomplete(node, *spec, out);
    for (const Engine& engine : *node->engines) too_new(*spec, engine, out);
    if (spec->hooks_without_env.empty()) continue;
    Draft& draft =
        out.raise("cdi-hook-inherits-env", spec->path,
                  "a CDI hook has no environment of its own, so runc up to 1.2 gives it the container's")
            .seen(spec->path, "no env for " + join(spec->hooks_without_env));
    advise_rewrite(draft, *spec, "Upgrade");
  }
  check_cdi_requests(node, searched, out);
}

}  // namespace gpunode
