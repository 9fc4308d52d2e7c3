#include <algorithm>

#include "metrics/page.h"

namespace gpunode {

void write_port_series(const NodeState& node, const MetricsSettings& settings, std::string& out) {
  const Diagnosis& diagnosis = *node.diagnosis;
  // A virtual function comes and goes with its pod, and a node can have hundreds.
  std::vector<std::pair<const PlacedPort*, Labels>> ports;
  for (const PlacedPort& port : diagnosis.ports) {
    if (port.role == PortRole::virtual_function) continue;
    ports.emplace_back(&port, host_labels(node, settings) + Labels{{"adapter", port.adapter},
                                                                   {"port", std::to_string(port.link.number)},
                                                                   {"pci_address", port.address},
                                                                   {"role", name_of(port.role)}});
  }
  Family info(out, "gpunode_rdma_port_info", "gauge", "1 for each RDMA port, with its state and its place");
  for (const auto& [port, labels] : ports) {
    info.add(labels + Labels{{"state", port->link.state},
                             {"link_layer", name_of(port->link.link_layer)},
                             {"rail", port->rail ? std::to_string(*port->rail) : ""},
                             {"nearest_gpu", port->gpu},
                             {"board", port->board},
                             {"firmware", port->firmware}},
             1);
  }
  Family active(out, "gpunode_rdma_port_active", "gauge", "1 if the port's state is ACTIVE");
  for (const auto& [port, labels] : ports) {
    if (!port->link.state.empty()) active.add(labels, port->link.is_active() ? 1 : 0);
  }
  Family rate(out, "gpunode_rdma_port_rate_bytes_per_second", "gauge",
              "The rate at which the link has trained");
  for (const auto& [port, labels] : ports) {
    constexpr int64_t kBytesOfAGigabit = 125'000'000;
    if (port->link.gbps() > 0) rate.add(labels, port->link.gbps() * kBytesOfAGigabit);
  }
  Family errors(out, "gpunode_rdma_port_errors_total", "counter",
                "The error counters of a port that is in use");
  for (const auto& [port, labels] : ports) {
    const auto history = std::ranges::find(diagnosis.port_history, port->key(), &PortHistory::key);
    if (history == diagnosis.port_history.end() || history->readings.empty()) continue;
    for (const auto& [name, value] : history->readings.back().counters)
      errors.add(labels + Labels{{"counter", name}}, std::to_string(value));
  }
}

}  // namespace gpunode
