#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/tree.h"
#include "fleet/inventory.h"
#include "knowledge/policy.h"

namespace gpunode {

// Of two answers from one node, the later state in this list holds.
enum class NodeHealth : uint8_t { unanswered, skipped, healthy, degraded, unknown, broken };
constexpr size_t kNodeHealthCount = 6;
constexpr auto names_of(NodeHealth /*tag*/) {
  return std::to_array<std::string_view>(
      {"unanswered", "skipped", "healthy", "degraded", "unknown", "broken"});
}

struct NodeFault {
  std::string id;  // a finding's, or "check-TEST"
  Severity severity = Severity::error;
  std::string summary;
  Strings subjects;
  Impact impact = Impact::node;
  bool operator==(const NodeFault&) const = default;
};

// The slowest GPU's, or pair's, figure.
struct NodeSpeed {
  std::string figure, unit;
  std::string run, kind;  // speeds compare only where these are the same
  double value = 0;
};

// What the fleet keeps of a report, a snapshot or a check result.
struct NodeAnswer {
  std::string node;
  NodeHealth health = NodeHealth::unanswered;
  std::string reason;  // why it is unanswered, skipped or unknown
  NodeInventory inventory;
  std::vector<NodeFault> faults;
  std::vector<NodeSpeed> speeds;
  Strings unchecked;              // areas
  Strings tested, skipped_tests;  // the latter has "all" if `check` ran none

  // The areas, and the tests that no answer ran.
  [[nodiscard]] Strings left_out() const;
};

// A policy is applied on top of the one that the node had.
NodeAnswer answer_of(Snapshot snapshot, const Policy& policy);
[[nodiscard]] Result<NodeAnswer> read_answer(const Tree& document, const Policy& policy);
// No fault of either is lost.
void merge_answer(NodeAnswer later, NodeAnswer& into);

}  // namespace gpunode
