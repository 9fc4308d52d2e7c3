#pragma once

#include <string>

#include "checks/steps.h"

// What the samples of `compute` and of the burn-in show. These are pure functions.
namespace gpunode {

// Adds the figures of the step's timeline to its outcome, and judges throttling.
void judge_load(StepResult& measured);
// How the steady load's speed fell, or "" if it held.
std::string describe_sag(const Timeline& timeline);
// Notes each burn-in that passed without coming near the power limit, or without the sensors to tell.
void note_weak_loads(CheckReport& report);

}  // namespace gpunode
