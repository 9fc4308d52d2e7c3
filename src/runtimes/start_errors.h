#pragma once

#include <vector>

#include "runtimes/container_list.h"

namespace gpunode {

// A pod's container that containerd could not start leaves an empty log, and a status file that names no
// pod. This gives each such error to the container whose log was opened at that moment. An error of NVIDIA's
// hook that fits none is listed under its container's id.
void add_start_errors(const ContainerSources& sources, std::vector<Container>& containers);

}  // namespace gpunode
