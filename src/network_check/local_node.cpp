#include "network_check/local_node.h"

#include <algorithm>
#include <thread>

#include "base/format.h"
#include "base/parallel.h"
#include "checks/choice.h"
#include "health/health.h"
#include "host/rdma_roles.h"
#include "network_check/protocol.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

// A GPU by its address, with why it cannot take part.
struct CandidateGpu {
  TestedGpu tested;
  std::string obstacle = "is not this job's, or the driver does not list it";
};

std::string obstacle_to_network_test(const CheckRequest& request, const NodeView& view, const Health& health,
                                     const ChosenGpu& gpu) {
  if (gpu.gpu->mig_enabled == true) return "is in MIG mode, in which NCCL does not run";
  if (const std::optional<CheckResult> found = find_obstacle(gpu, "nccl"))
    return "cannot be tested: " + found->reason;
  for (const Fault& fault : health.faults) {
    if (!fault.is_node_wide && has(fault.gpus, gpu.tested.address)) return "is unfit: " + fault.cause;
  }
  const std::optional<CheckResult> use = find_use(request, view, gpu);
  return use ? "is busy: " + use->reason : "";
}

// In the order of the bus.
std::vector<CandidateGpu> candidate_gpus(const CheckRequest& request, const NodeView& view) {
  std::map<std::string, CandidateGpu> gpus;
  for (const PciDevice& device : view.snapshot.pci->gpus)
    gpus[device.address].tested.address = device.address;
  const Health health = assess(view.snapshot, diagnose(view.snapshot));
  for (const ChosenGpu& one : choose_gpus(request, view).value_or(std::vector<ChosenGpu>()))
    gpus[one.tested.address] = {one.tested, obstacle_to_network_test(request, view, health, one)};
  std::vector<CandidateGpu> ordered;
  ordered.reserve(gpus.size());
  for (const auto& [address, gpu] : gpus) ordered.push_back(gpu);
  return ordered;
}

LocalEndpoint endpoint_on(const CandidateGpu& gpu, size_t rail, FabricKind fabric) {
  return {.offer = {.rail = static_cast<unsigned>(rail),
                    .gpu = gpu.tested.uuid.empty() ? std::nullopt : std::optional(gpu.tested.index),
                    .fabric = fabric,
                    .set_aside = gpu.obstacle.empty() ? "" : "its GPU " + gpu.obstacle},
          .gpu = gpu.tested};
}

FabricKind fabric_of_port(const PlacedPort& port) {
  if (port.link.link_layer == LinkLayer::efa) return FabricKind::efa;
  return port.link.link_layer == LinkLayer::roce ? FabricKind::roce : FabricKind::infiniband;
}

void attach_port(LocalEndpoint& endpoint, const PlacedPort& port, const PlacedPorts& ports) {
  EndpointOffer& offer = endpoint.offer;
  offer.adapter = port.name();
  offer.is_unused = !port.is_compute();
  if (!port.link.is_active())
    offer.set_aside = "its port is " + (port.link.state.empty() ? "unreadable" : port.link.state);
  // EFA's plugin chooses among the adapters itself.
  if (offer.fabric == FabricKind::efa) return;
  // A link that has trained low is held to the rate of its like.
  for (const PlacedPort& other : ports) {
    if (other.board == port.board && other.link.link_layer == port.link.link_layer)
      offer.rate = std::max<double>(offer.rate, other.link.gbps());
  }
}

// Where each GPU has adapters of its own, a rail follows the GPU's place, so that one missing card does not
// move the others onto the wrong rails.
std::vector<LocalEndpoint> endpoints_of_ports(const PlacedPorts& ports,
                                              const std::vector<CandidateGpu>& gpus) {
  const FabricKind fabric = fabric_of_port(ports.front());
  std::vector<std::vector<const PlacedPort*>> nearest(gpus.size());
  size_t most = 1;
  for (size_t at = 0; at < ports.size(); ++at) {
    const auto gpu =
        std::ranges::find(gpus, ports[at].gpu, [](const CandidateGpu& one) { return one.tested.address; });
    auto& own = nearest[gpu != gpus.end() ? static_cast<size_t>(gpu - gpus.begin())
                                          : at * gpus.size() / ports.size()];
    if (own.empty() || fabric != FabricKind::efa) own.push_back(&ports[at]);
    most = std::max(most, own.size());
  }
  const auto served = gpus.size() - static_cast<size_t>(std::ranges::count_if(
                                        nearest, [](const auto& own) { return own.empty(); }));
  const bool follows_gpus = 2 * served > gpus.size();
  std::vector<LocalEndpoint> endpoints;
  for (size_t place = 0; place < gpus.size(); ++place) {
    if (nearest[place].empty() && follows_gpus)
      endpoints.emplace_back(endpoint_on(gpus[place], place * most, fabric)).offer.set_aside =
          "its GPU has no adapter in use, unlike the others";
    for (size_t at = 0; at < nearest[place].size(); ++at) {
      const PlacedPort& port = *nearest[place][at];
      const size_t rail = follows_gpus ? place * most + at : endpoints.size();
      attach_port(endpoints.emplace_back(endpoint_on(gpus[place], rail, fabric_of_port(port))), port, ports);
    }
  }
  return endpoints;
}

// Hardware that looks meant for the GPUs, and is not in use.
ptrdiff_t count_idle_rdma(const RdmaAdapters& adapters, const PlacedPorts& ports) {
  const auto lacks_driver = [](const RdmaAdapter& one) {
    return one.name.empty() && one.pci.driver != "vfio-pci";
  };
  const auto is_down = [](const PlacedPort& port) {
    return port.role == PortRole::unused &&
           (port.link.link_layer == LinkLayer::infiniband || port.distance <= PciDistance::pxb);
  };
  return std::ranges::count_if(adapters, lacks_driver) + std::ranges::count_if(ports, is_down);
}

Result<std::vector<LocalEndpoint>> find_endpoints(const CheckRequest& request, const NodeView& view) {
  const Snapshot& snapshot = view.snapshot;
  const std::vector<CandidateGpu> gpus = candidate_gpus(request, view);
  if (!snapshot.driver.answered() || gpus.empty())
    return fail("its driver does not answer, or lists no GPU; `gpunode doctor` looks for the cause");
  if (view.node_info.nccl.is_absent()) return fail("libnccl.so.2 was not found; --nccl-library names it");
  if (view.node_info.nccl.is_unreadable()) return fail(view.node_info.nccl.reason());
  if (snapshot.network.is_unreadable())
    return fail("its adapters cannot be read: " + snapshot.network.reason());
  PlacedPorts ports = place_ports(snapshot.network->adapters, snapshot.pci->gpus, snapshot.network->were_up);
  const bool has_idle_fabric = count_idle_rdma(snapshot.network->adapters, ports) > 1;  // one may be a spare
  std::erase_if(ports, [](const PlacedPort& port) { return !port.rail; });
  if (std::ranges::none_of(ports, &PlacedPort::is_compute)) {
    if (has_idle_fabric) return fail("all its RDMA adapters are down, or have no driver");
    const auto free = std::ranges::find(gpus, "", &CandidateGpu::obstacle);
    return std::vector{endpoint_on(free != gpus.end() ? *free : gpus.front(), 0, FabricKind::tcp)};
  }
  std::vector<LocalEndpoint> endpoints = endpoints_of_ports(ports, gpus);
  if (endpoints.back().offer.rail >= kMaxRails)
    return fail(fmt::format("it has more than {} rails", kMaxRails));
  return endpoints;
}

std::string kind_of_endpoints(const Snapshot& snapshot, const EndpointOffer& endpoint) {
  const RdmaAdapters& adapters = snapshot.network->adapters;
  const auto adapter = std::ranges::find(adapters, cut(endpoint.adapter, ":").first, &RdmaAdapter::name);
  if (endpoint.adapter.empty() || adapter == adapters.end()) return {};
  return fit_for_message(fmt::format("{} {} {} {}", snapshot.pci->gpus.size(), endpoint.fabric,
                                     adapter->pci.device_id, adapter->board));
}

}  // namespace

LocalNode survey_local_node(const CheckRequest& request, Seconds timeout) {
  NodeView view;
  std::thread beside(
      [&] { view.node_info = read_check_node_info(request, Clock::now() + to_duration(timeout)); });
  view.snapshot = collect({.root = request.root, .driver_root = request.driver_root, .timeout = timeout});
  beside.join();
  Result<std::vector<LocalEndpoint>> endpoints = find_endpoints(request, view);
  if (!endpoints) return {.set_aside = endpoints.error().message};
  const DriverFiles& files = *view.snapshot.driver_files;
  LocalNode node{.endpoints = std::move(*endpoints),
                 .work = {.root = request.root,
                          .session = {.nvml = files.nvml, .cuda = files.cuda},
                          .nccl = *view.node_info.nccl,
                          .nccl_settings = request.nccl_settings}};
  for (const LocalEndpoint& endpoint : node.endpoints) {
    if (node.kind.empty()) node.kind = kind_of_endpoints(view.snapshot, endpoint.offer);
  }
  for_each_in_parallel(node.endpoints.size(), kMaxRails, [&](size_t at) {
    LocalEndpoint& endpoint = node.endpoints[at];
    if (!endpoint.offer.adapter.empty() && endpoint.offer.set_aside.empty())
      endpoint.counters = read_port_counts(request.root, endpoint.offer, timeout / 8);
  });
  return node;
}

PortCounts read_port_counts(const std::string& root, const EndpointOffer& endpoint, Seconds timeout) {
  const Clock::time_point deadline = Clock::now() + to_duration(timeout);
  return call_worker<PortCounts>({.job = kPortCountsJob, .root = root, .deadline = [&] { return deadline; }},
                                 endpoint)
      .value_or(PortCounts());
}

void serve_port_counts_job(const Host& host, const EndpointOffer& endpoint) {
  const auto [adapter, number] = cut(endpoint.adapter, ":");
  const RdmaPort port{.number = static_cast<unsigned>(to_unsigned(number).value_or(1)),
                      .link_layer = endpoint.fabric == FabricKind::efa ? LinkLayer::efa : LinkLayer::unknown};
  send_reply(read_error_counters(host, std::string(adapter), port));
}

}  // namespace gpunode
