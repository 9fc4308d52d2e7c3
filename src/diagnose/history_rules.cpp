#include <algorithm>
#include <map>

#include "base/format.h"
#include "diagnose/rules.h"

// What the saved kernel logs add: faults that keep coming back, and faults that only a syslog file has.
namespace gpunode {
namespace {

bool may_work_now(const Node& node, const std::string& address) {
  const bool has_fault = std::ranges::any_of(node.events(), [&](const KernelEvent* one) {
    const bool did_not_start = one->kind == EventKind::gsp_failed || one->kind == EventKind::init_failed;
    return one->gpu == address && (one->is_hardware_fault() || (did_not_start && !node.answers(address)));
  });
  if (has_fault || (node->pci.known() && node.find_device(address) == nullptr)) return false;
  return node.answers(address) || (!node->driver.answered() && node.find_gpu(address) == nullptr);
}

void recurring_faults(const Node& node, Findings& out) {
  using Loads = std::map<int64_t, const KernelEvent*>;  // the first fault in each load of the driver
  std::map<std::string, std::map<std::string, Loads>> by_gpu_and_source;
  for (const KernelEvent& one : node->saved_log.faults) {
    if (!one.is_hardware_fault() || one.gpu.empty()) continue;
    const KernelEvent*& first = by_gpu_and_source[one.gpu][one.source][one.load];
    if (first == nullptr) first = &one;
  }
  for (const auto& [address, sources] : by_gpu_and_source) {
    // The sources overlap, so they are never added up.
    const Loads& loads = std::ranges::max_element(sources, {}, [](const auto& source) {
                           return source.second.size();
                         })->second;
    if (loads.size() < 2 || !may_work_now(node, address)) continue;
    Draft& draft = out.raise(
        "gpu-fault-recurring", address,
        fmt::format("a GPU had hardware faults in at least {} recent boots or driver loads", loads.size()));
    for (const auto& [load, one] : loads) draft.seen(node.source_of(*one), one->text);
  }
}

// A warning withdraws and drains nothing, so a forged line can do no harm.
void unverified_faults(const Node& node, Findings& out) {
  for (const KernelEvent* one : node.unverified_events()) {
    if (!one->is_hardware_fault()) continue;
    out.raise("gpu-xid-fault", one->gpu, "a syslog file holds a hardware fault from this boot")
        .unverified()
        .seen(node.source_of(*one), one->text)
        .note(
            "The ring buffer and the journal no longer hold this line, and any user can have such a line "
            "written.")
        .fix("Test the GPU. If it fails, drain the node and reset the GPU.", "sudo gpunode check")
        .fill("gpu", one->gpu);
  }
}

}  // namespace

void check_history(const Node& node, Findings& out) {
  for (const std::string& reason : node->saved_log.unread) out.unchecked("kernel-log", reason);
  recurring_faults(node, out);
  unverified_faults(node, out);
}

}  // namespace gpunode
