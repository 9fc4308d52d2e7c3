#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/tree.h"
#include "fleet/inventory.h"
#include "fleet/node_network.h"
#include "history/history.h"
#include "knowledge/policy.h"

namespace gpunode {

// Of two answers from one node, the later state in this list holds. `unexamined` gave only its history.
enum class NodeHealth : uint8_t { unanswered, unexamined, skipped, healthy, degraded, unknown, broken };
constexpr auto names_of(NodeHealth /*tag*/) {
  return std::to_array<std::string_view>(
      {"unanswered", "unexamined", "skipped", "healthy", "degraded", "unknown", "broken"});
}

struct NodeFault {
  std::string id;  // a finding's, or "check-TEST"
  Severity severity = Severity::error;
  std::string summary;
  Strings subjects;
  Impact impact = Impact::node;
  std::optional<int64_t> time;  // of the latest kernel message among its evidence
  std::string explained_by;     // a fault of the fabric, which is listed in its place
  bool operator==(const NodeFault&) const = default;
};

// The slowest GPU's, or pair's, figure.
struct NodeSpeed {
  std::string figure, unit;
  std::string run, kind;  // speeds compare only where these are the same
  double value = 0;
  std::string gpus;  // "GPU 3"; "" if the result does not say
  Strings addresses;
};

// What the fleet keeps of a report, a snapshot, a check result or a history.
struct NodeAnswer {
  std::string node;
  NodeHealth health = NodeHealth::unanswered;
  std::string reason;  // why it is unanswered, skipped or unknown
  NodeInventory inventory;
  std::optional<NodeNetwork> network;  // if the answer tells
  std::vector<NodeFault> faults;
  std::vector<NodeSpeed> speeds;
  Strings unchecked;              // areas
  Strings tested, skipped_tests;  // the latter has "all" if `check` ran none
  HistoryEvents events;
  std::vector<CardHistory> cards;

  // The areas, and the tests that no answer ran.
  [[nodiscard]] Strings left_out() const;
};

// A policy is applied on top of the one that the node had.
NodeAnswer answer_of(Snapshot snapshot, const Policy& policy);
[[nodiscard]] Result<NodeAnswer> read_answer(const Tree& document, const Policy& policy);
// It raises the node's state to fit.
void add_node_fault(NodeFault fault, NodeAnswer& answer);
// No fault of either is lost.
void merge_answer(NodeAnswer later, NodeAnswer& into);

}  // namespace gpunode
