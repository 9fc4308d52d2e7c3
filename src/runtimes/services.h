#pragma once

#include <string_view>
#include <vector>

#include "host/process.h"

namespace gpunode {

// The process name of `gpunode agent` while it offers the GPUs.
constexpr std::string_view kAgentProcess = "gpunode-agent";
constexpr std::string_view kNvidiaDraProcess = "gpu-kubelet-plugin";

// The processes that matter to a GPU node: engines, the kubelet, Slurm, NVIDIA's daemons.
using Services = std::vector<Process>;

[[nodiscard]] Result<Services> find_services(const Host& host);
// The kernel keeps only 15 bytes of a process name, so only those are compared.
bool is_named(const Process& process, std::string_view name);
const Process* find_service(const Services& services, std::string_view name);
bool is_device_plugin(const Process& process);
const Process* find_device_plugin(const Services& services);
// The kubelet's own process, or the k3s or MicroK8s process that contains it.
const Process* find_kubelet(const Services& services);

}  // namespace gpunode
