#pragma once

#include <string>

#include "base/tree.h"
#include "cli/options.h"
#include "metrics/idle.h"
#include "snapshot/snapshot.h"

// The part of `ps` that shows idle GPUs, and their totals.
namespace gpunode {

struct IdleView {
  AllottedDevices devices;
  std::string error;  // why the list may be incomplete
};

// Starts a worker only if some GPU is unused.
IdleView look_for_idle_gpus(const NodeOptions& node, const Snapshot& snapshot);

Tree idle_to_json(const AllottedDevices& idle);
Tree idle_totals_to_json(const AllottedDevices& idle);
// "" if nothing is idle.
std::string render_idle(const AllottedDevices& idle);

}  // namespace gpunode
