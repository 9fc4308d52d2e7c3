#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

// If the GPU reports whether a remapping is pending, that replaces the older log entry.
bool reports_remap_state(const Node& node, const KernelEvent& one) {
  const Gpu* gpu = node.find_gpu(one.gpu);
  return gpu != nullptr &&
         (gpu->memory.remap_pending.has_value() || gpu->memory.retirement_pending.has_value());
}

// "Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94"
std::optional<unsigned> instance_in(const KernelEvent& event) {
  const Views rest = words(cut(cut(event.text, "):").first, "GPU-I:").second);
  const std::optional<uint64_t> number = rest.empty() ? std::nullopt : to_unsigned(rest.front());
  // Repeats are counted together, and the earlier ones may have hit other instances.
  return number && event.count <= 1 ? std::optional(static_cast<unsigned>(*number)) : std::nullopt;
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
  if (xid->kind == XidClass::verdict) return;  // check_recovery() handles it
  const std::string cause = xid->causes.empty() ? "" : xid->causes.front();
  // These two have rules of their own, which use more evidence than the log.
  if (cause == "gpu-fell-off-bus" || cause == "gsp-firmware-failure") return;
  if (cause == "gpu-reset-pending" && reports_remap_state(node, one)) return;
  if (xid->kind == XidClass::application) {
    out.raise("application-fault", one.gpu,
              cause.empty() ? fmt::format("a GPU logged Xid {}: {}", one.code, xid->meaning)
                            : "a program made a GPU fault; the GPU itself is not in doubt")
        .on_instance(instance_in(one))
        .seen(node.source_of(one), one.text);
    return;
  }
  const bool of_memory =
      cause == "gpu-reset-pending" || (cause == "gpu-memory-ecc-fault" && xid->kind == XidClass::hardware);
  Draft& draft = out.raise(of_memory ? cause : "gpu-xid-fault", one.gpu,
                           fmt::format("a GPU logged Xid {}: {}", one.code, trim(xid->meaning, ".")))
                     .seen(node.source_of(one), one.text);
  const bool link_recovered = is_nvlink_xid(one.code) && !one.fatal;
  if (xid->kind == XidClass::notice || link_recovered) draft.as(Severity::warning).fix(xid->action);
  if (const auto instance = instance_in(one); instance && xid->kind == XidClass::notice)
    draft.on_instance(instance).note(fmt::format("Only the job on MIG GPU instance {} was hit.", *instance));
  draft.fill("gpu", one.gpu);
}

Draft& raise_switch_fault(const Node& node, const std::string& address, int64_t sxid, Findings& out) {
  return out.raise("gpu-xid-fault", address, fmt::format("an NVSwitch logged the fatal error SXid {}", sxid))
      .as(Impact::node)
      .fix(drain(node, "gpu-xid-fault"))
      .fix("Reboot, so that all GPUs and switches train their links together.", action::Reboot{});
}

}  // namespace

void check_xids(const Node& node, Findings& out) {
  for (const KernelEvent* one : node.events()) {
    if (one->kind == EventKind::xid) judge_xid(node, *one, out);
    if (one->kind == EventKind::switch_xid)
      raise_switch_fault(node, one->gpu, one->code, out).seen(node.source_of(*one), one->text);
  }
  for (const FabricError& error : node->fabric->errors) {
    if (error.sxid) raise_switch_fault(node, error.address, *error.sxid, out).seen(error.source, error.text);
  }
}

}  // namespace gpunode
