#pragma once

#include <string>

#include "snapshot/snapshot.h"

// The processes that a change to a GPU may have to wait for.
namespace gpunode {

// gpunode's daemons close the devices on request, and end their idle MPS servers. nvidia-persistenced closes
// a GPU when its persistence mode goes off, and Fabric Manager takes part in a reset.
bool lets_go_when_asked(const GpuUser& user);

// "python (pid 5000, ml/train-0)"
std::string describe(const GpuUser& user);

}  // namespace gpunode
