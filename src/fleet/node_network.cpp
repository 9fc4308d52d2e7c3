#include "fleet/node_network.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kMostPortsOfANode = 256;
constexpr size_t kLongestPortText = 80;

FleetPortState state_of_fleet_port(const Tree& port) {
  const std::string& state = port["state"].text();
  if (state == "ACTIVE") return FleetPortState::active;
  if (state == "DOWN") return FleetPortState::down;
  const bool waits = (state == "INIT" || state == "ARMED") && port["link_layer"].text() == "infiniband";
  return waits ? FleetPortState::unconfigured : FleetPortState::unknown;
}

int32_t small_number(const Tree& number) {
  return static_cast<int32_t>(std::clamp<int64_t>(number.integer().value_or(0), 0, INT32_MAX));
}

FleetPort fleet_port_from_json(const Tree& port) {
  const auto text = [&](std::string_view key) { return shorten(port[key].text(), kLongestPortText); };
  FleetPort read{.address = text(port["pci_address"].is_text() ? "pci_address" : "adapter"),
                 .board = text("board"),
                 .firmware = text("firmware"),
                 .number = small_number(port["port"]),
                 .gbps = small_number(port["rate_gbps"]),
                 .state = state_of_fleet_port(port)};
  if (port["role"].text() == "compute") read.rail = small_number(port["rail"]);
  if (const std::optional<uint64_t> key = to_unsigned(port["partition_key"].text(), 16))
    read.partition_key = static_cast<uint16_t>(*key);
  return read;
}

}  // namespace

Result<std::optional<NodeNetwork>> node_network_from_json(const Tree& network) {
  if (!network["ports"].is_list()) return std::nullopt;
  NodeNetwork node;
  for (const Tree& port : network["ports"].items()) {
    const std::string& role = port["role"].text();
    if (role == "compute" || role == "unused") node.ports.push_back(fleet_port_from_json(port));
  }
  if (std::max(node.ports.size(), network["cliques"].members().size()) > kMostPortsOfANode)
    return fail(fmt::format("at /network: more than {} ports or cliques", kMostPortsOfANode));
  for (const auto& [gpu, clique] : network["cliques"].members()) {
    if (!clique.text().empty()) add_once(node.cliques, shorten(clique.text(), kLongestPortText));
  }
  return node;
}

}  // namespace gpunode
