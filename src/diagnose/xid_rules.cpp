#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr int kFirstNvLinkXid = 144;
constexpr int kLastNvLinkXid = 150;

// The GPU knows better than the log whether a remapping still waits.
bool remap_is_done(const Node& node, const KernelEvent& one) {
  const Gpu* gpu = node.find_gpu(one.gpu);
  return gpu != nullptr &&
         (gpu->memory.remap_pending.has_value() || gpu->memory.retirement_pending.has_value());
}

void judge_verdict(const Node& node, const KernelEvent& one, Findings& out) {
  const bool can_wait = contains(cut(one.text, " to ").second, "Drain");
  out.raise(can_wait ? "gpu-reset-pending" : "gpu-xid-fault", one.gpu,
            "the driver asks for a GPU to be recovered")
      .seen(node.source_of(one), one.text)
      .fill("gpu", one.gpu);
}

void judge_xid(const Node& node, const KernelEvent& one, Findings& out) {
  const Xid* xid = find_xid(one.code);
  if (xid == nullptr) {
    out.raise("gpu-xid-fault", one.gpu,
              fmt::format("a GPU logged Xid {}, which gpunode does not know", one.code))
        .as(Severity::warning)
        .seen(node.source_of(one), one.text)
        .fix("Look the number up in NVIDIA's Xid catalog, and watch whether it comes back.");
    return;
  }
  if (xid->kind == XidClass::verdict) return judge_verdict(node, one, out);
  const std::string cause = xid->causes.empty() ? "" : xid->causes.front();
  // These two have rules of their own, which weigh more than the log.
  if (cause == "gpu-fell-off-bus" || cause == "gsp-firmware-failure") return;
  if (cause == "gpu-reset-pending" && remap_is_done(node, one)) return;
  if (xid->kind == XidClass::application) {
    out.raise("application-fault", one.gpu, "a program made a GPU fault; the GPU itself is not in doubt")
        .seen(node.source_of(one), one.text);
    return;
  }
  const bool of_memory =
      cause == "gpu-reset-pending" || (cause == "gpu-memory-ecc-fault" && xid->kind == XidClass::hardware);
  Draft& draft = out.raise(of_memory ? cause : "gpu-xid-fault", one.gpu,
                           fmt::format("a GPU logged Xid {}: {}", one.code, trim(xid->meaning, ".")))
                     .seen(node.source_of(one), one.text);
  const bool link_recovered = one.code >= kFirstNvLinkXid && one.code <= kLastNvLinkXid && !one.fatal;
  if (xid->kind == XidClass::notice || link_recovered) draft.as(Severity::warning).fix(xid->action);
  draft.fill("gpu", one.gpu);
}

// From driver 570 on, the verdict of Xid 154 can be asked for, so it outlasts the log.
void judge_recovery(const Gpu& gpu, Findings& out) {
  const std::string subject = subject_of(gpu);
  const bool refuses = gpu.fault && gpu.fault->is_error(nvml::kResetRequired);
  const unsigned action = gpu.recovery_action.value_or(0);
  if (!refuses && action == 0) return;
  const bool urgent = refuses || action == nvml::kRecoveryReset || action == nvml::kRecoveryReboot;
  Draft& draft = out.raise(urgent ? "gpu-xid-fault" : "gpu-reset-pending", subject,
                           "the driver asks for a GPU to be recovered");
  if (gpu.fault && refuses) draft.seen(subject, describe(*gpu.fault));
  if (action != 0)
    draft.seen(subject, action == nvml::kRecoveryReboot
                            ? "its recovery action is a reboot"
                            : fmt::format("its recovery action is {}, not 0 (none)", action));
  if (action == nvml::kRecoveryReboot) draft.fix("Drain the node and reboot it.", "sudo reboot");
  draft.fill("gpu", gpu.address);
}

}  // namespace

void check_xids(const Node& node, Findings& out) {
  for (const KernelEvent* one : node.events()) {
    if (one->kind == event::kXid) judge_xid(node, *one, out);
    if (one->kind != event::kSwitchXid) continue;
    out.raise("gpu-xid-fault", one->gpu, fmt::format("an NVSwitch logged the fatal error SXid {}", one->code))
        .seen(node.source_of(*one), one->text)
        .fix(drain(node, "gpu-xid-fault"))
        .fix("Reboot, so that all GPUs and switches train their links together.", "sudo reboot");
  }
  for (const Gpu& gpu : node->driver.gpus) judge_recovery(gpu, out);
}

}  // namespace gpunode
