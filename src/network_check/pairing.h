#pragma once

#include "network_check/run.h"

// Who is tested with whom. Pure.
namespace gpunode {

constexpr size_t kMostPairRounds = 4;

// The next round, without results. It has no trials once there is nothing more to learn.
TrialRound plan_round(const NetworkRun& run);

// The nodes of these endpoints, each once.
std::vector<size_t> nodes_of_ends(const NetworkRun& run, const std::vector<size_t>& ends);

}  // namespace gpunode
