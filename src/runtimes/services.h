#pragma once

#include <string_view>
#include <vector>

#include "host/process.h"

namespace gpunode {

// What `gpunode agent` calls its process while it is the device plugin.
constexpr std::string_view kAgentProcess = "gpunode-agent";

// The processes that matter to a GPU node: engines, the kubelet, Slurm, NVIDIA's daemons.
using Services = std::vector<Process>;

[[nodiscard]] Result<Services> find_services(const Host& host);
// The kernel keeps 15 bytes of a name, so only that much has to agree.
bool is_named(const Process& process, std::string_view name);
const Process* find_service(const Services& services, std::string_view name);
const Process* find_device_plugin(const Services& services);
// By itself, or inside k3s or MicroK8s.
const Process* find_kubelet(const Services& services);

}  // namespace gpunode
