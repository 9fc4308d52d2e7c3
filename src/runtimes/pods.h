#pragma once

#include <vector>

#include "runtimes/container_list.h"

namespace gpunode {

constexpr std::string_view kPodLogs = "/var/log/pods";

// Adds the pods' containers that are not running. Gives every container of a pod its sandbox's start time and
// handler, its allocation and its log files.
void complete_pods(const ContainerSources& sources, std::vector<Container>& containers);

// The GPU Operator's and the device plugin's own pods need the driver without being allocated a GPU.
bool is_gpu_system_pod(std::string_view name);

}  // namespace gpunode
