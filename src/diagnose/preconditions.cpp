#include "diagnose/preconditions.h"

#include <algorithm>

#include "base/version.h"
#include "knowledge/catalog.h"

namespace gpunode {
namespace {

struct Precondition {
  std::string_view id;
  bool (*holds)(const Node& node, const Container& container);
};

bool selinux_enforces(const Node& node, const Container& /*container*/) {
  return node->system->selinux_enforcing;
}
bool is_wsl(const Node& node, const Container& /*container*/) { return node->system->wsl; }
bool ran_without_handler(const Node& /*node*/, const Container& container) {
  return !is_nvidia_binary(container.handler.value_or(""));
}

constexpr auto kPreconditions = std::to_array<Precondition>({
    {"selinux-denies-device", selinux_enforces},
    {"selinux-denies-module-load", selinux_enforces},
    {"wsl-gpu-unavailable", is_wsl},
    {"wsl-linux-driver-installed", is_wsl},
    {"driver-libs-not-injected", ran_without_handler},
    {"container-predates-runtime", ran_without_handler},
    {"secure-boot-rejects-module",
     [](const Node& node, const Container&) {
       return node->system->secure_boot != false || !node->system->signature_policy.empty();
     }},
    {"bpf-hardening-breaks-hook",
     [](const Node& node, const Container&) { return node->system->bpf_jit_harden.value_or(2) == 2; }},
    {"device-permissions",
     [](const Node& node, const Container&) {
       return !node->module->nodes.known() ||
              std::ranges::any_of(*node->module->nodes,
                                  [](const DeviceNode& one) { return (one.mode & 6U) != 6U; });
     }},
    {"host-mount-collides",
     [](const Node&, const Container& container) {
       return container.mounts_host_run || container.owner.is_pod();
     }},
    {"rootless-cgroup-denied",
     [](const Node& node, const Container& container) {
       return container.rootless || node->system->user_namespace ||
              (node.kind().rootless && !container.owner.is_pod());
     }},
    {"cuda-too-new",
     [](const Node& node, const Container& container) {
       const Version image(container.variable("CUDA_VERSION"));
       return !image.known() || image > Version(node.driver_cuda());
     }},
    {"several-mig-instances-visible",
     [](const Node& node, const Container&) {
       return std::ranges::any_of(node->driver.gpus, [](const Gpu& gpu) { return gpu.mig_enabled == true; });
     }},
    {"gpu-not-requested", [](const Node&, const Container& container) { return !container.wants_gpu; }},
});

}  // namespace

bool is_ruled_out(const Node& node, const ExaminedContainer& examined, const std::string& id) {
  const CatalogEntry* entry = find_entry(id);
  if (entry == nullptr) return true;
  const auto* precondition = std::ranges::find(kPreconditions, id, &Precondition::id);
  if (precondition != kPreconditions.end() && !precondition->holds(node, examined.container)) return true;
  if (entry->layer == Layer::network && id != "nccl-interface-wrong")
    return id == "nvlink-multicast-broken" ? node->pci->nvswitches.empty() : node->network.is_absent();
  // These two happen while the driver works.
  return entry->layer <= Layer::driver && node->driver.answered() &&
         !has({"compute-mode-exclusive", "known-bad-combination"}, id);
}

}  // namespace gpunode
