#include <array>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"
#include "knowledge/xids.h"

// A GPU for which the driver asks for recovery, in the kernel log (Xid 154) or through NVML.
namespace gpunode {
namespace {

std::string name_of_action(unsigned action) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"none", "a reset", "a reboot", "to drain peer-to-peer traffic", "to drain and reset it",
       "to recover the IMEX domain", "a reset of its bus", "a reboot of the system"});
  return action < kNames.size() ? std::string(kNames.at(action)) : fmt::format("number {}", action);
}

// An action that a later driver adds is taken as an error.
Draft& raise_recovery(const Node& node, const std::string& subject, unsigned action, Findings& out) {
  if (action == nvml::kRecoveryImexDomain)
    return out.raise("imex-unavailable", "",
                     "the driver has switched off this node's multi-node NVLink memory");
  const bool can_wait = action == nvml::kRecoveryDrainPeers;
  Draft& draft = out.raise(can_wait ? "gpu-reset-pending" : "gpu-xid-fault", subject,
                           "the driver asks for a GPU to be recovered");
  if (action == nvml::kRecoveryReboot || action == nvml::kRecoverySystemReboot)
    draft.fix(drain(node, "gpu-xid-fault"))
        .fix("Reboot. A reset of the GPU is not enough.", action::Reboot{});
  if (action > nvml::kRecoverySystemReboot)
    draft.fix(drain(node, "gpu-xid-fault"))
        .fix("Look this recovery action up in the manual of the driver's NVML.");
  return draft;
}

void judge_logged_action(const Node& node, const KernelEvent& one, Findings& out) {
  // "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
  const std::string_view change = std::string_view(one.text).substr(one.text.rfind(" to 0x") + 1);
  const std::optional<uint64_t> action = to_unsigned(cut(cut(change, "to ").second, " ").first, 16);
  if (action == 0U) return;
  raise_recovery(node, one.gpu, static_cast<unsigned>(action.value_or(nvml::kRecoveryReset)), out)
      .seen(node.source_of(one), one.text)
      .fill("gpu", one.gpu);
}

void judge_gpu(const Node& node, const Gpu& gpu, Findings& out) {
  const std::string subject = subject_of(gpu);
  if (gpu.fault && gpu.fault->is_error(nvml::kResetRequired))
    raise_recovery(node, subject, nvml::kRecoveryReset, out)
        .seen(subject, describe(*gpu.fault))
        .fill("gpu", gpu.address);
  if (const unsigned action = gpu.recovery_action.value_or(0); action != 0) {
    raise_recovery(node, subject, action, out)
        .seen(subject, "its recovery action is " + name_of_action(action))
        .fill("gpu", gpu.address);
  }
  // A broken fan or power sensor fails two queries at most.
  constexpr size_t kFewestFailures = 3;
  if (gpu.count_unexplained_failures() >= kFewestFailures) {
    out.raise("gpu-xid-fault", subject, "a GPU fails ordinary queries, and needs a reset")
        .seen(subject, describe(gpu.failed_calls))
        .fill("gpu", gpu.address);
  }
}

}  // namespace

void check_recovery(const Node& node, Findings& out) {
  for (const KernelEvent* one : node.events()) {
    if (one->kind == EventKind::xid && one->code == kRecoveryXid) judge_logged_action(node, *one, out);
  }
  for (const Gpu& gpu : node->driver.gpus) judge_gpu(node, gpu, out);
}

}  // namespace gpunode
