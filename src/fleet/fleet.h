#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/answer.h"
#include "fleet/gathered_input.h"
#include "fleet/network_result.h"
#include "fleet/timeline.h"

// Many nodes' answers, grouped. docs/fleet.md describes the input and the rules.
namespace gpunode {

// Indexes into Fleet::nodes, ascending.
using NodeSet = std::vector<size_t>;

// The nodes that share one text, such as a summary or a driver version.
struct NodeGroup {
  std::string text;
  NodeSet nodes;
};
// The largest first.
using NodeGroups = std::vector<NodeGroup>;

struct FleetFault {
  std::string id, title;
  Severity severity = Severity::error;
  NodeSet nodes;
  NodeGroups summaries;
  std::optional<int64_t> first_logged, last_logged;  // of each node's latest message
};

struct FleetTrait {
  std::string name;  // "gpu_count", "driver", "kernel" or "vbios"
  NodeGroups values;
};

// The nodes that have the same model of GPU.
struct HardwareGroup {
  std::string gpu_model;
  NodeSet nodes;
  std::vector<FleetTrait> traits;
};

struct OddNodes {
  std::string gpu_model;
  std::string what;  // the name of a trait, of a speed figure or of a network's setting, or "conditions"
  std::string value, usual;
  NodeSet nodes;
};

struct Fleet {
  std::vector<NodeAnswer> nodes;   // in the order of their names
  std::vector<FleetFault> faults;  // errors first, then the most widespread
  std::vector<HardwareGroup> hardware;
  std::vector<OddNodes> odd;
  NodeGroups unchecked;  // by area
  std::vector<SkippedInput> skipped;
  std::vector<FleetEvent> events;
  std::vector<FailingCard> failing;
  std::vector<NetworkResult> network_results;

  [[nodiscard]] NodeSet nodes_that_are(NodeHealth health) const;
  [[nodiscard]] NodeGroups reasons_of(NodeHealth health) const;
  // "gpu[01-03,07]"
  [[nodiscard]] std::string hosts(const NodeSet& set) const;
  // The worst state of any node. A node that did not answer, a skipped file, or a network test that did not
  // pass counts as unknown.
  [[nodiscard]] NodeHealth verdict() const;
};

// The order in which states are listed.
inline constexpr std::array kWorstFirst = {
    NodeHealth::broken,  NodeHealth::unanswered, NodeHealth::unknown, NodeHealth::degraded,
    NodeHealth::skipped, NodeHealth::unexamined, NodeHealth::healthy};

// `paths` are files, directories, or "-". An `expected` host that is in none of them counts as unanswered.
Fleet read_fleet(const Strings& paths, const Strings& expected, const Policy& policy);
Fleet group_fleet(RollCall roll, std::vector<SkippedInput> skipped, const Policy& policy);

// The document gpunode.fleet/1.
std::string fleet_to_json(const Fleet& fleet);
std::string fleet_to_html(const Fleet& fleet);

}  // namespace gpunode
