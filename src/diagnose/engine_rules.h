#pragma once

#include <string>

#include "diagnose/node.h"
#include "knowledge/catalog.h"

namespace gpunode {

// Whether a pod that started after the daemon did has got the driver.
bool has_delivered_a_gpu(const Snapshot& snapshot, const Engine& engine);

// The step that restarts the engine, unless it may refuse its files.
FixStep safe_restart(const Engine& engine);
// What takes that step's place. It has no command, so that nobody pastes one.
FixStep correct_before_restart(const Engine& engine, const std::string& hazard);

}  // namespace gpunode
