#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/text.h"
#include "base/tree.h"

namespace gpunode {

struct Snapshot;

// The hardware and versions by which nodes are compared. What is not known is empty.
struct NodeInventory {
  std::string gpu_model;  // "A + B" on a node with both
  std::optional<int64_t> gpu_count;
  std::string driver, kernel;
  Strings vbios;  // each version once
};

NodeInventory inventory_of(const Snapshot& snapshot);

// The "inventory" of a report. Older reports have none.
Tree inventory_to_json(const NodeInventory& inventory);
NodeInventory inventory_from_json(const Tree& tree);

}  // namespace gpunode
