#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/cdi_requests.h"
#include "diagnose/rules.h"
#include "knowledge/compatibility.h"
#include "runtimes/cdi_schema.h"

namespace gpunode {
namespace {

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

// A program that reads specs, with the devices that it finds in them.
struct CdiReader {
  Strings directories;
  bool is_rootless = false;
  // The highest priority at which each kind and name is defined.
  std::map<std::pair<std::string_view, std::string_view>, size_t> devices;

  [[nodiscard]] bool takes_devices_from(const CdiSpec& spec) const {
    const std::optional<size_t> own = priority_of(spec, directories);
    return own && std::ranges::any_of(spec.devices, [&](const std::string& name) {
             return devices.at({spec.kind, name}) == own;
           });
  }
};

std::vector<CdiReader> find_cdi_readers(const Node& node) {
  std::vector<CdiReader> readers;
  if (toolkit_reads_cdi(node)) readers.push_back({.directories = node->toolkit->cdi_folders});
  for (const Engine& engine : *node->engines) {
    if (reads_cdi(engine))
      readers.push_back(
          {.directories = engine.config.cdi_folders, .is_rootless = engine.flavour == Flavour::rootless});
  }
  for (CdiReader& reader : readers) {
    for (const CdiSpec& spec : *node->cdi_specs) {
      const std::optional<size_t> priority = priority_of(spec, reader.directories);
      if (!priority || !spec.error.empty()) continue;
      for (const std::string& name : spec.devices) {
        size_t& highest = reader.devices[{spec.kind, name}];
        highest = std::max(highest, *priority);
      }
    }
  }
  return readers;
}

// A spec in a directory that only a user's own engine reads breaks only that user's containers.
bool is_a_users_own(const CdiSpec& spec, const std::vector<CdiReader>& readers) {
  return !priority_of(spec, {}) && std::ranges::none_of(readers, [&](const CdiReader& reader) {
    return !reader.is_rootless && priority_of(spec, reader.directories);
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

void duplicates(const Specs& specs, Findings& out) {
  // The last spec so far with each directory, kind and name.
  std::map<std::tuple<std::string, std::string_view, std::string_view>, const CdiSpec*> defined_in;
  for (const CdiSpec* spec : specs) {
    if (!spec->error.empty()) continue;
    const std::string directory = directory_of(*spec);
    std::set<const CdiSpec*> rivals;
    for (const std::string& name : spec->devices) {
      const CdiSpec* other = std::exchange(defined_in[{directory, spec->kind, name}], spec);
      if (other == nullptr || !rivals.insert(other).second) continue;
      out.raise("cdi-spec-invalid", other->path,
                "two CDI specs in one directory define the same device, so runtimes drop it")
          .seen(other->path, fmt::format("defines {}={}", spec->kind, name))
          .seen(spec->path, "defines it too")
          .fix("Keep the one that is regenerated on this node, and move the other out of the directory.");
    }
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

void judge_spec(const Node& node, const CdiSpec& spec, const std::vector<CdiReader>& readers, Findings& out) {
  if (!spec.error.empty()) {
    out.raise("cdi-spec-invalid", spec.path, "a CDI spec is invalid, so runtimes ignore all its devices")
        .seen(spec.path, spec.error)
        .fix(regenerate(node, spec));
    return;
  }
  // Every reader finds all its devices in a directory of higher priority.
  if (std::ranges::none_of(readers, [&](const CdiReader& reader) { return reader.takes_devices_from(spec); }))
    return;
  behind_link(spec, out);
  stale(node, spec, out);
  incomplete(node, spec, out);
  for (const Engine& engine : *node->engines) {
    if (engine.kind != EngineKind::podman || engine.flavour != Flavour::rootless) too_new(spec, engine, out);
  }
  if (spec.hooks_without_env.empty()) return;
  Draft& draft =
      out.raise("cdi-hook-inherits-env", spec.path,
                "a CDI hook has no environment of its own, so runc up to 1.2 gives it the container's")
          .seen(spec.path, "no env for " + join(spec.hooks_without_env));
  advise_rewrite(draft, spec, "Upgrade");
}

// The same rules, with each finding turned into one about the workload.
void judge_users_spec(const Node& node, const CdiSpec& spec, const std::vector<CdiReader>& readers,
                      Findings& out) {
  Findings own;
  judge_spec(node, spec, readers, own);
  for (const Finding& finding : own.finish()) {
    Draft& draft =
        out.raise(finding.id, spec.path, finding.summary).as(finding.severity).as(Impact::workload);
    for (const Evidence& evidence : finding.evidence) draft.seen(evidence.source, evidence.observed);
    draft.fix(fmt::format("Have its owner generate {} again.", spec.path));
  }
}

// Who writes a spec that `cdi generate` does not; "" for one that it does.
std::string advice_for_writer(const Node& node, const CdiSpec& spec) {
  // A spec that cannot be parsed has no kind, but its writer names the file after that.
  const std::string_view name = spec.kind.empty() ? base_name(spec.path) : spec.kind;
  if (name.starts_with("k8s.") && contains(name, "claim")) {
    return "The DRA driver writes a claim's spec once, as it prepares the claim. Delete the pods that use "
           "the "
           "claim, so that it is prepared again.";
  }
  if (name.starts_with("k8s.device-plugin.nvidia.com") &&
      find_service(*node->services, kAgentProcess) != nullptr) {
    return "gpunode's agent writes this spec again by itself, as soon as the driver answers. If it does not, "
           "the node's GPUProblem condition and the agent's log say why.";
  }
  if (spec.kind.empty() || spec.kind == kGpuKind) return {};
  if (spec.runs_gpunode)
    return fmt::format(
        "gpunode wrote {}. Write it again with the same `gpunode cdi generate` command, or start "
        "the agent that did. If nothing asks for {} any more, delete it.",
        spec.path, spec.kind);
  return fmt::format(
      "Restart the pod that writes {}: the device plugin, the DRA driver or the operator's toolkit.",
      spec.path);
}

}  // namespace

FixStep regenerate(const Node& node, const CdiSpec& spec) {
  if (std::string advice = advice_for_writer(node, spec); !advice.empty()) return {.text = std::move(advice)};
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
  const std::vector<CdiReader> readers = find_cdi_readers(node);
  Specs searched;
  Specs of_the_node;
  for (const CdiSpec& spec : *node->cdi_specs) {
    if (std::ranges::none_of(readers, [&](const CdiReader& reader) {
          return priority_of(spec, reader.directories).has_value();
        }))
      continue;
    searched.push_back(&spec);
    if (is_a_users_own(spec, readers)) {
      judge_users_spec(node, spec, readers, out);
    } else {
      of_the_node.push_back(&spec);
      judge_spec(node, spec, readers, out);
    }
  }
  duplicates(of_the_node, out);
  check_cdi_requests(node, searched, out);
}

}  // namespace gpunode
