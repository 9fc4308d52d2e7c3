#pragma once

#include "answers.h"

namespace sim {

struct Load {
  bool is_busy = false;
  double warmth = 0;  // from 0, when idle, to 1
};

}  // namespace sim

// What this process has put on a GPU. libcuda exports it for NVML, whose sensors follow it.
extern "C" void gpusim_load(sim::Handle gpu, sim::Load* load);
