#pragma once

#include <vector>

#include "runtimes/container_list.h"

namespace gpunode {

// Adds the containers of pods that do not run at present, and gives every pod's containers their sandbox's
// age and handler, their allocation and their logs.
void complete_pods(const ContainerSources& sources, std::vector<Container>& containers);

// The GPU Operator's and the device plugin's own pods need the driver without being allocated a GPU.
bool is_gpu_system_pod(std::string_view name);

}  // namespace gpunode
