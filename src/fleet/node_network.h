#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/tree.h"

namespace gpunode {

// `unconfigured` has a link, and waits for a subnet manager.
enum class FleetPortState : uint8_t { unknown, down, unconfigured, active };

// A port that carries the GPUs' traffic, or is down and may be meant to.
struct FleetPort {
  std::string address, board, firmware;
  int32_t number = 1, gbps = 0;
  std::optional<int32_t> rail;  // only a compute port has one
  std::optional<uint16_t> partition_key;
  FleetPortState state = FleetPortState::unknown;
};

// What the fleet compares of a node's network.
struct NodeNetwork {
  std::vector<FleetPort> ports;
  Strings cliques;  // "UUID.ID", each once
};

// The "network" of a report. Nothing for a report that has none.
[[nodiscard]] Result<std::optional<NodeNetwork>> node_network_from_json(const Tree& network);

}  // namespace gpunode
