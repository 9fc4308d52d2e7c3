#include "diagnose/network.h"

#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "diagnose/rules.h"

namespace gpunode {
namespace {

// Consumer cards and GPUs inside the processor have no GPUDirect, and EFA's driver has a way of its own.
std::string gpudirect_route(const Node& node) {
  const auto needs_it = [](const PlacedPort& port) {
    constexpr unsigned kSlowestThatGains = 50;
    return port.is_compute() && port.link.gbps() >= kSlowestThatGains &&
           port.link.link_layer != LinkLayer::efa;
  };
  const auto supports_it = [](const Gpu& gpu) {
    return !gpu.fault && !is_geforce(gpu) && !gpu.shares_system_memory;
  };
  if (std::ranges::none_of(node.ports(), needs_it) || std::ranges::none_of(node->driver.gpus, supports_it))
    return {};
  if (node->network->has_peermem) return "peermem";
  if (node.open_module() == false) return "unavailable";
  const std::string& release = node->system->kernel;
  const Version kernel(cut(release, "-").first);
  if (!node.open_module() || !kernel.known()) return {};
  if (kernel >= Version("5.12")) return "dma-buf";
  return contains(release, ".el") ? "" : "unavailable";  // Red Hat brings RDMA's features to older kernels
}

void gpudirect(const Node& node, Findings& out) {
  if (gpudirect_route(node) != "unavailable" || node.has_just_booted()) return;
  Draft& draft = out.raise("gpudirect-unavailable", "",
                           "RDMA adapters cannot reach GPU memory, so NCCL copies through the host")
                     .seen("nvidia_peermem", "not loaded")
                     .seen("DMA-BUF", node.open_module() == false
                                          ? "the proprietary kernel module does not have it"
                                          : fmt::format("Linux {} is older than 5.12", node->system->kernel));
  if (const KernelEvent* refusal = node.find_event(EventKind::peermem_rejected))
    draft.seen(node.source_of(*refusal), refusal->text);
}

void multicast(const Node& node, Findings& out) {
  for (const FabricError& error : node->fabric->errors) {
    if (!error.sxid) {
      out.raise("nvlink-multicast-broken", "",
                "Fabric Manager cannot set up NVLink multicast, so NCCL fails as it starts")
          .seen(error.source, error.text);
    }
  }
}

}  // namespace

const RdmaAdapter& adapter_of(const Node& node, const PlacedPort& port) {
  return *std::ranges::find(node->network->adapters, port.adapter, &RdmaAdapter::name);
}

std::string label_of(const PlacedPort& port) {
  return port.address == port.adapter ? port.name() : fmt::format("{} ({})", port.name(), port.address);
}

std::string whereabouts_of(const PlacedPort& port) {
  Strings parts = {port.rail ? fmt::format("rail {}", *port.rail) : std::string(name_of(port.role))};
  if (!port.link.guid.empty()) parts.push_back("GUID " + port.link.guid);
  if (!port.gpu.empty()) parts.push_back("nearest GPU " + port.gpu);
  return join(parts);
}

const KernelEvent* last_adapter_event(const Node& node, EventKind kind, const std::string& address) {
  const KernelEvent* last = nullptr;
  for (const KernelEvent& one : *node->kernel_log) {
    if (one.kind == kind && one.gpu == address && !one.unverified) last = &one;
  }
  return last;
}

NetworkSummary summarize_network(const Node& node) {
  NetworkSummary summary{.ports = node.ports(), .gpudirect = gpudirect_route(node)};
  for (const Gpu& gpu : node->driver.gpus) {
    if (!gpu.links.clique.empty()) summary.cliques.emplace(gpu.address, gpu.links.clique);
  }
  const auto add = [&](const std::string& subject, const std::optional<JobNetwork>& job) {
    if (!job || node.ports().empty()) return;
    summary.jobs.push_back(choose_as_nccl(node, *job).answer);
    summary.jobs.back().subject = subject;
  };
  for (const ExaminedContainer& examined : *node->containers) {
    if (node.is_focus(examined)) add(subject_of(examined), examined.view->network);
  }
  for (const Workload& workload : *node->workloads) {
    if (!node.inside()) add("this shell", workload.network);
  }
  return summary;
}

void check_network(const Node& node, Findings& out) {
  multicast(node, out);
  check_adapters(node, out);
  if (node.ports().empty()) return;
  check_ports(node, out);
  gpudirect(node, out);
  check_nccl_settings(node, out);
}

}  // namespace gpunode
