#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slurm/scontrol.h"

// Whether the cluster lets one more node be reset or rebooted. Slurm has no place for such a count, so it is
// a pure function of the nodes' drain reasons.
namespace gpunode {

// How many nodes may be under repair at once. A share is rounded down, but never to none.
struct NodeBudget {
  size_t amount = 10;
  bool is_percent = true;
};
// "4" or "10%".
std::optional<NodeBudget> parse_node_budget(std::string_view text);
std::string to_text(const NodeBudget& budget);

struct Clearance {
  std::string obstacle;  // "" if the node may go ahead
  // Of nodes that marked themselves at the same moment, the first by name stay and the others step back.
  bool has_priority = false;
};

Clearance find_clearance(const std::vector<SlurmNode>& nodes, const std::string& own_name,
                         const std::string& cause, const NodeBudget& budget);

}  // namespace gpunode
