#pragma once

#include "network_check/standings.h"
#include "network_check/verdicts.h"

namespace gpunode {

// Explains each failed test by the simplest cause that fits. The verdicts have no words yet.
std::vector<NetworkVerdict> find_culprits(const NetworkRun& run, const Standings& standings);

}  // namespace gpunode
