#include <algorithm>

#include "snapshot/job_network.h"
#include "snapshot/jobs.h"
#include "snapshot/port_history.h"

namespace gpunode {
namespace {

bool has_peermem(const Host& host) {
  return host.exists("/sys/module/nvidia_peermem") || host.exists("/sys/kernel/mm/memory_peers/nv_mem") ||
         host.exists("/sys/kernel/mm/memory_peers/nv_mem_nc");
}

void read_details(const Host& host, const PlacedPorts& placed, RdmaAdapters& adapters) {
  BridgeCache bridges;
  auto place = placed.begin();  // they are in the same order
  for (RdmaAdapter& adapter : adapters) {
    bool computes = false;
    for (RdmaPort& port : adapter.ports) {
      computes |= place->is_compute();
      if (place->is_in_use() && port.is_active() && port.link_layer == LinkLayer::roce)
        read_gids(host, adapter.name, port);
      ++place;
    }
    if (computes && !adapter.pci.address.empty()) read_adapter_link(host, adapter, bridges);
  }
}

void update_history(const Host& host, const PlacedPort& port, int64_t since_boot,
                    std::vector<PortHistory>& all) {
  auto history = std::ranges::find(all, port.key(), &PortHistory::key);
  if (history == all.end()) {
    if (port.link.is_down() || port.link.state.empty()) return;
    history = all.insert(all.end(), {.key = port.key()});
  }
  history->name = port.name();
  history->is_compute = port.is_compute();
  if (port.link.is_active()) history->best_gbps = std::max(history->best_gbps, port.link.gbps());
  add_reading(*history, {since_boot, read_error_counters(host, port.adapter, port.link)});
}

}  // namespace

void serve_network_job(const Host& host, const NetworkRequest& request) {
  Result<RdmaAdapters> adapters = read_rdma_adapters(host, request.bus);
  if (!adapters) return send_section(&Snapshot::network, Fact<Network>::unreadable(adapters.error().message));
  std::vector<PortHistory> history = recall_ports(host, request.boot);
  Network network{.adapters = std::move(*adapters),
                  .has_peermem = has_peermem(host),
                  .is_namespaced = host.value("/sys/module/ib_core/parameters/netns_mode") == "N",
                  .own = read_job_network(host, host, {}, std::nullopt)};
  for (const PortHistory& one : history) network.were_up.push_back(one.key);
  const PlacedPorts ports = place_ports(network.adapters, request.bus.gpus, network.were_up);
  read_details(host, ports, network.adapters);
  send_section(&Snapshot::network, network);
  // Counters come last: each read is a command to the firmware, which can hang.
  for (const PlacedPort& port : ports) {
    if (port.is_in_use()) update_history(host, port, request.since_boot, history);
  }
  const size_t watched = network.were_up.size();
  for (const PlacedPort& port : ports) {
    if (port.rail && !port.is_compute() &&
        read_error_counters(host, port.adapter, port.link)["link_downed"] > 0)
      network.were_up.push_back(port.key());
  }
  if (network.were_up.size() > watched) send_section(&Snapshot::network, network);
  send_section(&Snapshot::port_history, history);
}

}  // namespace gpunode
