#include <algorithm>

#include "base/format.h"
#include "diagnose/rules.h"
#include "diagnose/usage.h"
#include "driver/nvml_api.h"

// Whether each GPU is still divided as gpunode set it up, by MPS or MIG.
namespace gpunode {
namespace {

void mps_daemon_down(const Node& node, const MpsRecord& daemon, Findings& out) {
  if (daemon.problem.empty()) return;
  for (const Gpu& gpu : node->driver.gpus) {
    if (gpu.fault || !is_for_gpu(daemon, gpu)) continue;
    Draft& draft = out.raise("mps-daemon-down", subject_of(gpu),
                             "a GPU is to be shared through MPS, and its daemon does not run")
                       .seen("MPS daemon " + daemon.name, daemon.problem);
    if (daemon.is_supervised)
      draft.fix("Read the daemon's log. It is started again by itself.",
                "sudo tail -n 50 " + shell_word(daemon.log));
  }
}

void exclusive_mode_left_over(const Node& node, const MpsRecord& daemon, Findings& out) {
  // A supervisor restores the mode itself, once the last client has gone.
  if (daemon.is_supervised) return;
  for (const std::string& address : daemon.changed_modes) {
    const Gpu* gpu = node.find_gpu(address);
    if (gpu == nullptr || gpu->compute_mode != nvml::kComputeExclusiveProcess) continue;
    out.raise("exclusive-mode-left-over", address,
              "MPS has left a GPU in exclusive mode, so it admits only one process")
        .seen(address, "compute mode Exclusive_Process")
        .seen("MPS daemon " + daemon.name, "the mode was set for it, and `gpunode mps` does not run");
  }
}

std::string describe_counts(bool enabled, const MigCounts& counts) {
  Strings parts;
  for (const auto& [profile, count] : counts) parts.push_back(fmt::format("{} × {}", count, profile));
  return !enabled ? "MIG off" : parts.empty() ? "MIG on, no instances" : join(parts);
}

void mig_layout_lost(const Node& node, const Gpu& gpu, const GpuLayout& layout, Findings& out) {
  // A container sees only the instances that it was given.
  if (gpu.fault || !gpu.mig_enabled.has_value() || gpu.mig_instances.is_unreadable() ||
      node->system->confined || is_held_back(*node, gpu) || has_layout(gpu, layout))
    return;
  MigCounts present;
  for (const MigInstance& instance : *gpu.mig_instances) ++present[instance.profile()];
  const bool is_unusable = out.any([&](const Finding& one) {
    return one.id == "mig-without-instances" && has(one.subjects, gpu.address);
  });
  out.raise("mig-layout-lost", gpu.address, "a GPU no longer has the MIG layout that was applied to it")
      .as(is_unusable ? Severity::error : Severity::warning)
      .seen(kMigRecordPath,
            fmt::format("{}: {}", node->mig_record->name,
                        layout.mode_only && layout.enabled ? "MIG on"
                                                           : describe_counts(layout.enabled, layout.devices)))
      .seen(gpu.address, describe_counts(gpu.mig_enabled == true, present));
}

}  // namespace

bool is_for_gpu(const MpsRecord& daemon, const Gpu& gpu) {
  return std::ranges::any_of(daemon.devices, [&](const std::string& uuid) { return names_gpu(uuid, gpu); });
}

bool is_held_back(const Snapshot& snapshot, const Gpu& gpu) {
  return find_service(*snapshot.services, kAgentProcess) != nullptr &&
         std::ranges::any_of(snapshot.agent->held_back,
                             [&](const std::string& uuid) { return names_gpu(uuid, gpu); });
}

void check_sharing(const Node& node, Findings& out) {
  if (node.inside()) return;
  for (const MpsRecord& daemon : *node->mps) {
    mps_daemon_down(node, daemon, out);
    exclusive_mode_left_over(node, daemon, out);
  }
  for (const auto& [address, layout] : node->mig_record->gpus) {
    if (const Gpu* gpu = node.find_gpu(address)) mig_layout_lost(node, *gpu, layout, out);
  }
}

}  // namespace gpunode
