#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

void advise_on_mismatch(Draft& draft, const Node& node, const std::string& installed) {
  const KernelModule& module = *node->module;
  const std::string hint = managed_driver_hint(node);
  if (node.kind().nested) {
    draft.cured_by(Cure::person).fix(hint);
    return;
  }
  // A reboot would load the same wrong module again.
  if (!module.file_version.empty() && module.file_version != installed) {
    draft.cured_by(Cure::person)
        .seen(*module.file, fmt::format("version {}, so a reboot alone would not help", module.file_version))
        .fix(fmt::format("Finish the upgrade, so that the module on disk is {} too. {}", installed, hint),
             hint.empty() ? "sudo dkms autoinstall" : "")
        .fix(rebuild_initramfs(node));
  }
  draft.fix(drain(node, "driver-version-mismatch"))
      .fix("Reboot, which loads the module that is installed. Nothing needs to be purged.", action::Reboot{});
  if (hint.empty()) draft.fix(hold_driver_packages(node));
}

void version_mismatch(const Node& node, Findings& out) {
  const DriverFiles& files = *node->driver_files;
  const std::string& loaded = node.module_version();
  const auto differs = [&](const std::string& version) {
    return !version.empty() && !loaded.empty() && version != loaded;
  };
  const bool refused = node->driver.fault && node->driver.fault->is_error(nvml::kVersionMismatch);
  if (node.inside() || (!differs(files.nvml_version) && !differs(files.cuda_version) && !refused)) return;
  const std::string& installed = differs(files.nvml_version) ? files.nvml_version : files.cuda_version;
  Draft& draft = out.raise(
      "driver-version-mismatch", "",
      differs(installed)
          ? fmt::format("the loaded module is {}, and the driver's libraries are {}", loaded, installed)
          : "the driver's libraries do not fit the loaded module");
  if (!loaded.empty()) draft.seen("/proc/driver/nvidia/version", loaded);
  if (!files.nvml_version.empty()) draft.seen(files.nvml, files.nvml_version);
  if (files.cuda_version != files.nvml_version && !files.cuda_version.empty())
    draft.seen(files.cuda, files.cuda_version);
  if (node->driver.fault && refused) draft.seen("NVML", describe(*node->driver.fault));
  if (const KernelEvent* refusal = node.find_event(EventKind::api_mismatch);
      refusal != nullptr && !files.found())
    draft.seen(node.source_of(*refusal), refusal->text);
  add_holders(draft, node);
  if (!files.nvml_version.empty() && !files.cuda_version.empty() &&
      files.nvml_version != files.cuda_version) {
    draft.fix("Install libcuda and NVML of one version, the module's, and refresh the loader's links.",
              "sudo ldconfig");
  } else {
    advise_on_mismatch(draft, node, installed);
  }
}

void libraries_missing(const Node& node, Findings& out) {
  const DriverFiles& files = *node->driver_files;
  const bool wrong_flag = has(node->driver_roots->empty, node->driver_roots->requested);
  if (node.inside() || files.denied || wrong_flag || node->system->tegra ||
      !(node->module->loaded || node->system->wsl))
    return;
  const bool searched = node->driver_files.known();
  const bool not_loadable = node->driver.fault && node->driver.fault->is_error(nvml::kLibraryNotFound);
  Strings missing;
  if (searched ? files.nvml.empty() : not_loadable) missing.emplace_back(kNvmlSoname);
  if (searched && files.cuda.empty() && !node.hosts_vgpus()) missing.emplace_back(kCudaSoname);
  if (missing.empty()) return;
  Draft& draft =
      out.raise("driver-libs-missing", "",
                fmt::format("the kernel driver is there, and the node has no {}", join(missing, " and no ")))
          .seen("looked in", searched ? join(files.searched) : "the loader's directories");
  if (!node.module_version().empty()) draft.seen("/proc/driver/nvidia/version", node.module_version());
  for (const std::string& problem : files.problems) draft.seen("unusable", problem);
  const int64_t branch = Version(node.module_version()).first();
  const std::string hint = managed_driver_hint(node);
  const std::string text = fmt::format("Install the libraries of driver {}{}.", node.module_version(),
                                       node.kind().workstation ? "" : " on the node, not in the image");
  draft
      .fix(hint.empty() ? install(node, text,
                                  {fmt::format("libnvidia-compute-{}", branch), "libcuda1 libnvidia-ml1",
                                   "nvidia-driver-cuda-libs", "nvidia-utils"})
                        : FixStep{.text = hint})
      .fix("If the driver is in a place that is not listed, name it.",
           "sudo gpunode doctor --driver-root <directory>");
}

void empty_root(const Node& node, const std::string& directory, Findings& out) {
  const Toolkit& toolkit = *node->toolkit;
  const DriverFiles& files = *node->driver_files;
  const bool by_flag = node->driver_roots->requested == directory;
  const bool by_plugin =
      directory != "/" && node->device_plugin.known() && node->device_plugin->driver_root == directory;
  // With CDI, or with a plugin that mounts the driver, nothing reads the toolkit's root.
  const bool toolkit_is_used =
      toolkit.mode != "cdi" && std::ranges::any_of(*node->engines, [&](const Engine& engine) {
        return engine.config.nvidia_handler() != nullptr || engine.has_gpus_hook;
      });
  const bool by_toolkit = toolkit.root == directory && !toolkit.config_path.empty() &&
                          toolkit.config_error.empty() &&
                          (directory != "/" ? toolkit.mode != "cdi"
                                            : toolkit_is_used && files.layout == DriverLayout::gpu_operator);
  if (directory != kOperatorRoot && !by_flag && !by_plugin && !by_toolkit) return;
  if (!by_flag && !by_plugin && !by_toolkit) {
    if (!files.found()) return;
    out.raise("driver-root-empty", directory,
              fmt::format("{} holds no driver; this node's is under {}", directory, files.root))
        .as(Severity::info)
        .seen(directory, fmt::format("no {}, no {}", kNvmlSoname, kCudaSoname))
        .note(
            "Nothing on the node points at it. A script that runs `chroot /run/nvidia/driver nvidia-smi` "
            "will fail.")
        .fix(
            "In such scripts, drop the chroot and run nvidia-smi directly. Copying it into the directory "
            "does "
            "not help.")
        .fix(
            "A benchmark that asks whether the GPUs are busy can be replaced by this, which needs no chroot.",
            "sudo gpunode check cuda nccl --if-busy skip");
    return;
  }
  Draft& draft = out.raise("driver-root-empty", directory,
                           fmt::format("the driver is looked for under {}, which holds none", directory))
                     .seen(directory, fmt::format("no {}, no {}", kNvmlSoname, kCudaSoname));
  const std::string right = files.found() ? files.root : "/";
  if (files.found()) draft.seen(files.nvml.empty() ? files.cuda : files.nvml, "the driver is here");
  if (by_flag)
    draft.seen("--driver-root", directory)
        .fix("Leave out --driver-root: gpunode finds the driver by itself.");
  if (by_toolkit) {
    draft.seen(toolkit.config_path, fmt::format("root = \"{}\"", directory))
        .fix("Point the toolkit at the driver, and its ldconfig setting too if that lies under the old root.",
             fmt::format(
                 "sudo nvidia-ctk config --config-file {} --in-place --set nvidia-container-cli.root={}",
                 shell_word(toolkit.config_path), shell_word(right)));
  }
  if (by_plugin)
    draft.seen("the device plugin", "NVIDIA_DRIVER_ROOT=" + directory)
        .fix(fmt::format("Set the device plugin's NVIDIA_DRIVER_ROOT to {}.", right));
  if (directory == kOperatorRoot && !by_flag)
    draft.fix(
        "With the GPU Operator and a driver on the node, set driver.enabled=false, or it will undo this.");
}

}  // namespace

void check_driver_files(const Node& node, Findings& out) {
  version_mismatch(node, out);
  libraries_missing(node, out);
  for (const std::string& directory : node->driver_roots->empty) {
    if (!node.inside() || directory == node->driver_roots->requested) empty_root(node, directory, out);
  }
}

}  // namespace gpunode
