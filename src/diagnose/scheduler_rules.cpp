#include <algorithm>
#include <utility>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "diagnose/usage.h"

// Whether the kubelet, its device plugin and Slurm list the GPUs that the node really has.
namespace gpunode {
namespace {

// Whether the node is known not to have a device of this id.
bool is_gone(const Node& node, std::string_view id) {
  const std::string_view uuid = cut(id, "::").first;
  const std::vector<Gpu>& gpus = node->driver.gpus;
  const bool nvml_sees_all =
      node->driver.answered() && !node->system->confined && std::ranges::none_of(gpus, [](const Gpu& gpu) {
        return gpu.fault || gpu.uuid.empty() || gpu.mig_instances.is_unreadable();
      });
  if (std::ranges::any_of(gpus, [&](const Gpu& gpu) { return names_gpu(id, gpu); })) return false;
  if (uuid.starts_with("MIG-")) return nvml_sees_all && !contains(uuid, "/");
  if (!uuid.starts_with("GPU-")) return false;
  const std::vector<ProcGpu>& listed = node->driver_proc->gpus;
  if (std::ranges::any_of(listed, [&](const ProcGpu& gpu) { return gpu.uuid.starts_with(uuid); }))
    return false;
  return nvml_sees_all || (!listed.empty() &&
                           std::ranges::none_of(listed, [](const ProcGpu& gpu) { return gpu.uuid.empty(); }));
}

void stale_ids(const Node& node, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) {
    const Container& container = examined.container;
    Strings gone = container.allocated;
    for (std::string& id : container.visible_devices()) add_once(gone, std::move(id));
    std::erase_if(gone, [&](const std::string& id) { return !is_gone(node, id); });
    if (gone.empty()) continue;
    out.raise("device-id-stale", subject_of(examined),
              "a container is tied to a GPU that this node no longer has")
        .seen(describe(examined), "asks for " + join_some(gone, 2))
        .seen("the driver", "knows no such device")
        .fix(recreate(examined));
  }
}

// Restarting the agent would not help. It remembers faults that only NVML's events reported, or that have
// rotated out of the log.
void withheld_by_agent(const Node& node, const Gpu& gpu, Findings& out) {
  out.raise("plugin-health-stuck", gpu.address, "gpunode's agent withholds a GPU from the kubelet")
      .as(Severity::warning)
      .seen(node->checkpoint->path, fmt::format("{} is not among the healthy devices", gpu.uuid))
      .fix(FixStep{
          .text = "Read its reason in the GPUProblem condition. It offers the GPU again once that is over.",
          .command = "kubectl describe node <node>",
          .is_remote = true})
      .fill("node", node->system->hostname);
}

// The kubelet records only the devices that the plugin calls healthy, and NVIDIA's plugin never marks a GPU
// healthy again.
void plugin_health(const Node& node, Findings& out) {
  const Checkpoint& checkpoint = *node->checkpoint;
  // The kubelet keeps a plugin's resource for some minutes after the node has been moved away from it.
  const bool has_moved = running_device_plugin(*node) == nullptr &&
                         (running_dra_driver(*node) != nullptr || has({"watch", "dra"}, node->agent->mode));
  if (checkpoint.resources.empty() || has_moved) {
    if (node->checkpoint.is_unreadable() || find_kubelet(*node->services) == nullptr ||
        !node->driver.answered() || uses_dra(*node))
      return;
    return out.unchecked(
        "kubelet",
        "no device plugin has registered GPUs with it, and no DRA driver was seen, so pods may get none");
  }
  for (const Gpu& gpu : node->driver.gpus) {
    const bool advertised = std::ranges::any_of(checkpoint.healthy_devices,
                                                [&](const std::string& id) { return names_gpu(id, gpu); });
    if (gpu.fault || gpu.uuid.empty() || gpu.mig_enabled == true || advertised || is_held_back(*node, gpu))
      continue;
    if (find_service(*node->services, kAgentProcess) != nullptr && node->agent->mode != "dra") {
      withheld_by_agent(node, gpu, out);
      continue;
    }
    const KernelLog& log = *node->kernel_log;
    const auto xid = std::find_if(log.rbegin(), log.rend(), [&](const KernelEvent& one) {
      return one.kind == EventKind::xid && one.gpu == gpu.address;
    });
    // If the GPU has no Xid and other GPUs are advertised, it may have been left out on purpose.
    const bool is_certain = xid != log.rend() || checkpoint.healthy_devices.empty();
    Draft& draft = out.raise("plugin-health-stuck", gpu.address,
                             "the kubelet is not offered a GPU that answers normally")
                       .as(is_certain ? Severity::error : Severity::warning)
                       .seen(checkpoint.path, fmt::format("{} is not among the healthy devices", gpu.uuid));
    if (xid != log.rend()) draft.seen(node.source_of(*xid), xid->text);
    if (node->services.known() && running_device_plugin(*node) == nullptr)
      draft.seen("processes", "no device plugin");
  }
}

void inotify(const Node& node, Findings& out) {
  const InotifyUse& use = *node->inotify;
  if (!node->inotify.known() || use.used_by_root < use.limit) return;
  out.raise("inotify-exhausted", "",
            "root has used up its inotify instances, so the device plugin cannot start")
      .seen("/proc/sys/fs/inotify/max_user_instances",
            fmt::format("{}; {} are in use", use.limit, use.used_by_root))
      .seen("processes", "no device plugin; " + use.top_user);
}

bool lacks_promised_gpus(const Snapshot& snapshot) {
  size_t present = 0;
  for (const Gpu& gpu : snapshot.driver.gpus) present += std::max<size_t>(gpu.mig_instances->size(), 1);
  return !snapshot.slurm->missing_files.empty() ||
         (snapshot.driver.answered() && std::cmp_less(present, snapshot.slurm->configured_gpus.value_or(0)));
}

void slurm_gres(const Node& node, Findings& out) {
  const SlurmConfig& slurm = *node->slurm;
  // Slurm checks its own files when slurmd registers, but does not notice a GPU that goes later.
  const Stops stops = lacks_promised_gpus(*node) ? Stops::slurm_jobs : Stops::slurm_registration;
  const auto raise = [&](std::string summary) -> Draft& {
    return out.raise("slurm-gres-mismatch", "", std::move(summary))
        .as(stops)
        .fill("node", cut(node->system->hostname, ".").first);
  };
  const auto configured = static_cast<size_t>(std::max<int64_t>(slurm.configured_gpus.value_or(0), 0));
  const std::string promise = fmt::format("Gres gives this node {}", count_of(configured, "GPU"));
  size_t present = 0;
  for (const Gpu& gpu : node->driver.gpus) present += std::max<size_t>(gpu.mig_instances->size(), 1);
  if (!slurm.missing_files.empty()) {
    raise("gres.conf names GPU devices that do not exist")
        .seen(slurm.gres_conf, "no such file: " + join_some(slurm.missing_files));
  } else if (slurm.detects_with_nvml && slurm.has_nvml_plugin == false && slurm.gpu_files.empty()) {
    raise("Slurm is told to find GPUs with NVML, and was built without it")
        .seen(slurm.gres_conf, "AutoDetect=nvml")
        .seen("Slurm's plugins", "no gpu_nvml.so");
  } else if (!slurm.detects && slurm.gpu_files.size() < configured) {
    raise("gres.conf lists fewer GPUs than slurm.conf promises, so Slurm drains the node")
        .seen(slurm.slurm_conf, promise)
        .seen(slurm.gres_conf, count_of(slurm.gpu_files.size(), "device") + ", and no AutoDetect");
  } else if (node->driver.answered() && !node->system->confined && present < configured) {
    out.raise("slurm-gres-mismatch", "",
              "slurm.conf promises more GPUs than the node has, so Slurm drains it")
        .as(stops)
        .seen(slurm.slurm_conf, promise)
        .seen("NVML", count_of(present, "GPU"))
        .fix("Find out whether the node has lost GPUs: compare the bus with what it was built with.",
             "lspci -d 10de:")
        .fix("Only if it has not, correct Gres in slurm.conf, restart slurmd, and resume the node.");
  }
}

}  // namespace

void check_schedulers(const Node& node, Findings& out) {
  stale_ids(node, out);
  if (node.inside()) return;
  plugin_health(node, out);
  inotify(node, out);
  if (node->slurm.known()) slurm_gres(node, out);
}

}  // namespace gpunode
