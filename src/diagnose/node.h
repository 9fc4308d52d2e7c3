#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "diagnose/node_kind.h"
#include "host/rdma_roles.h"
#include "snapshot/gpu_record.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// A snapshot, with the conclusions that many rules share.
class Node {
 public:
  explicit Node(const Snapshot& snapshot);
  Node(const Node&) = delete;
  Node(Node&&) = delete;
  Node& operator=(const Node&) = delete;
  Node& operator=(Node&&) = delete;
  ~Node() = default;

  const Snapshot* operator->() const { return snapshot_; }
  const Snapshot& operator*() const { return *snapshot_; }

  [[nodiscard]] const NodeKind& kind() const { return kind_; }
  // gpunode saw a container's files, not the node's.
  [[nodiscard]] bool inside() const { return inside_; }
  // The loaded module's, else whatever tells the driver's version.
  [[nodiscard]] const std::string& driver_version() const { return driver_version_; }
  [[nodiscard]] const std::string& module_version() const { return module_version_; }
  [[nodiscard]] std::optional<bool> open_module() const;
  // The newest CUDA that the driver runs, as "12.4" or "12"; "" if that is not known.
  [[nodiscard]] std::string driver_cuda() const;
  // False when the bus is known to have none for this driver.
  [[nodiscard]] bool may_have_gpus() const;
  // Such a node hands its GPUs to virtual machines, and runs no CUDA itself.
  [[nodiscard]] bool hosts_vgpus() const;

  // Kernel messages that still stand: no reload of the driver or recovery of the GPU came after them.
  [[nodiscard]] const std::vector<const KernelEvent*>& events() const { return events_; }
  // Those that only a syslog file has are apart.
  [[nodiscard]] const std::vector<const KernelEvent*>& unverified_events() const { return unverified_; }
  // The latest such message of a kind that names this GPU, or names none.
  [[nodiscard]] const KernelEvent* find_event(EventKind kind, std::string_view address = "") const;
  // "kernel log, 12 min ago"
  [[nodiscard]] std::string source_of(const KernelEvent& event) const;

  [[nodiscard]] const Gpu* find_gpu(std::string_view address) const;
  [[nodiscard]] const PciDevice* find_device(std::string_view address) const;
  [[nodiscard]] bool answers(std::string_view address) const;
  // The driver is loaded, this GPU is meant for it, and there is proof that it cannot use it.
  [[nodiscard]] bool is_unusable(const PciDevice& device) const;

  [[nodiscard]] const PlacedPorts& ports() const { return ports_; }
  // So soon after the boot, links may still be training and drivers loading.
  [[nodiscard]] bool has_just_booted() const;

  [[nodiscard]] const Engine* engine_of(const Container& container) const;
  // The device plugin hands out GPUs as CDI devices only.
  [[nodiscard]] bool plugin_uses_cdi() const;
  [[nodiscard]] bool asks_through_cdi(const Container& container) const;
  // It should have been given the driver, and was not.
  [[nodiscard]] bool lacks_driver(const ExaminedContainer& examined) const;
  [[nodiscard]] std::vector<const ExaminedContainer*> lacking_driver(const Engine& engine) const;
  // The user asked about this container, by name or by running gpunode in it.
  [[nodiscard]] bool is_focus(const ExaminedContainer& examined) const {
    return examined.is_self || snapshot_->target.is_named();
  }

 private:
  void select_events();
  [[nodiscard]] bool stopped_for_lack_of_driver(const ExaminedContainer& examined) const;

  const Snapshot* snapshot_;
  KernelLog log_;  // with the remembered faults; events_ and unverified_ point into it
  NodeKind kind_;
  bool inside_;
  std::string module_version_, driver_version_;
  std::vector<const KernelEvent*> events_, unverified_;
  bool injects_without_handler_;
  PlacedPorts ports_;
};

// "ml/train-0", "web", "pid 812" or "this container"
std::string subject_of(const ExaminedContainer& examined);
// "pod ml/train-0", "container web"
std::string describe(const ExaminedContainer& examined);
bool is_geforce(const Gpu& gpu);
// Whether the container asked for a GPU, or is one of those that get the driver without asking.
bool expects_gpu(const ExaminedContainer& examined);
// Whether the runtime put the driver into it.
bool is_injected(const ContainerView& view);
size_t count_gpu_nodes(const ContainerView& view);

}  // namespace gpunode
