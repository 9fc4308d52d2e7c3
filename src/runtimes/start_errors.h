#pragma once

#include <vector>

#include "runtimes/container_list.h"

namespace gpunode {

// When containerd cannot start a pod's container, it leaves an empty log, and a status file that names no
// pod. This assigns each such error to the container whose log was created at the same time. An error from
// NVIDIA's hook that matches no container is listed under its container id.
void add_start_errors(const ContainerSources& sources, std::vector<Container>& containers);

}  // namespace gpunode
