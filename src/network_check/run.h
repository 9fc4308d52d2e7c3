#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/text.h"

// All that a run of `check network` has seen, as plain data. docs/check-network.md has the terms.
namespace gpunode {

constexpr unsigned kMaxRanks = 4096;
constexpr unsigned kMaxRails = 64;

// Only endpoints of one fabric can reach each other.
enum class FabricKind : uint8_t { tcp, infiniband, roce, efa };
constexpr auto names_of(FabricKind /*tag*/) {
  return std::to_array<std::string_view>({"tcp", "infiniband", "roce", "efa"});
}

// Where the ends of a test differ, the later one counts. `cancelled` and `unable` say nothing of the network.
enum class TrialResult : uint8_t { passed, slow, cancelled, hang, error, wrong, tcp, unable };
constexpr auto names_of(TrialResult /*tag*/) {
  return std::to_array<std::string_view>(
      {"passed", "slow", "cancelled", "hang", "error", "wrong", "tcp", "unable"});
}
constexpr bool is_failure(TrialResult result) {
  return result != TrialResult::passed && result != TrialResult::cancelled && result != TrialResult::unable;
}

// A GPU with its nearest adapter.
struct EndpointOffer {
  unsigned rail = 0;
  std::optional<unsigned> gpu;
  std::string adapter;  // "mlx5_0:1"; empty over TCP
  FabricKind fabric = FabricKind::tcp;
  double rate = 0;         // Gb/s that it should reach; 0 if that is not known
  std::string set_aside;   // why it is not tested, or no longer
  bool is_unused = false;  // its port is down, and its node cannot tell whether it should be up
  GPUNODE_FIELDS(rail, gpu, adapter, fabric, rate, set_aside, is_unused)
};

struct RankOffer {
  std::string leaf, set_aside;
  std::vector<EndpointOffer> endpoints;
  std::string kind;  // equal for nodes with as many GPUs and the same adapters; empty without RDMA
  GPUNODE_FIELDS(leaf, set_aside, endpoints, kind)
};

using PortCounts = std::map<std::string, uint64_t>;

// One end's account of a test.
struct EndReport {
  TrialResult result = TrialResult::cancelled;
  double speed = 0;       // bus bandwidth, in GB/s
  std::string transport;  // as NCCL names it: "IB", "IB/GDRDMA", "Socket"
  std::string detail;
  PortCounts counters;  // those that have risen since the run began
  GPUNODE_FIELDS(result, speed, transport, detail, counters)
};

struct RankedNode {
  std::string name;  // empty if it never joined, and the launcher did not name it
  std::string leaf, set_aside;
};

struct RailEndpoint {
  size_t node = 0;
  EndpointOffer offer;
  std::string transport;
  PortCounts counters;
};

// One communicator: a pair on one rail, or the endpoints of many nodes.
struct Trial {
  std::vector<size_t> ends;  // places in NetworkRun::endpoints
  TrialResult result = TrialResult::cancelled;
  double speed = 0;
  std::string detail;
};

enum class RoundKind : uint8_t { near, far, settle, all, bisect };
constexpr auto names_of(RoundKind /*tag*/) {
  return std::to_array<std::string_view>({"near", "far", "settle", "all", "bisect"});
}

struct TrialRound {
  RoundKind kind = RoundKind::near;
  std::vector<Trial> trials;
  double seconds = 0;

  [[nodiscard]] bool has_pairs() const { return kind <= RoundKind::settle; }
};

struct NetworkRun {
  std::vector<RankedNode> nodes;        // by rank
  std::vector<RailEndpoint> endpoints;  // by rank, and then by rail
  std::vector<TrialRound> rounds;
  std::string cut_short;  // why the run ended early
  Strings notes;
  int64_t started = 0;
  double seconds = 0;

  [[nodiscard]] const RankedNode& node_of(size_t end) const { return nodes[endpoints[end].node]; }
  [[nodiscard]] bool is_available(size_t end) const {
    return endpoints[end].offer.set_aside.empty() && node_of(end).set_aside.empty();
  }
  // "n3", or "rank 2"
  [[nodiscard]] std::string label(size_t node) const {
    return nodes[node].name.empty() ? "rank " + std::to_string(node) : nodes[node].name;
  }
  // "n3 mlx5_2:1"
  [[nodiscard]] std::string end_label(size_t end) const {
    const std::string& adapter = endpoints[end].offer.adapter;
    return label(endpoints[end].node) + (adapter.empty() ? "" : " " + adapter);
  }
};

}  // namespace gpunode
