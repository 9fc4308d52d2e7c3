#pragma once

#include <array>
#include "diagnose/findings.h"
#include "diagnose/node.h"

// Each runs the rules of one file. A rule is a function of a Node that raises findings or names a gap.
namespace gpunode {

void check_hardware(const Node& node, Findings& out);
void check_xids(const Node& node, Findings& out);
void check_recovery(const Node& node, Findings& out);
void check_history(const Node& node, Findings& out);
void check_repairs(const Node& node, Findings& out);
void check_links(const Node& node, Findings& out);
void check_module_loading(const Node& node, Findings& out);
void check_running_module(const Node& node, Findings& out);
void check_driver_files(const Node& node, Findings& out);
void check_driver_state(const Node& node, Findings& out);
void check_engines(const Node& node, Findings& out);
void check_toolkit(const Node& node, Findings& out);
void check_cdi(const Node& node, Findings& out);
void check_schedulers(const Node& node, Findings& out);
void check_claims(const Node& node, Findings& out);
void check_sharing(const Node& node, Findings& out);
void check_containers(const Node& node, Findings& out);
void check_workloads(const Node& node, Findings& out);
void check_container_logs(const Node& node, Findings& out);
void check_usage(const Node& node, Findings& out);
void check_wsl(const Node& node, Findings& out);
void check_launchers(const Node& node, Findings& out);
void check_components(const Node& node, Findings& out);
void check_network(const Node& node, Findings& out);

// Some rules speak only of what earlier ones have left unexplained, so the broadest come last.
constexpr std::array kRules = {
    check_hardware,     check_xids,         check_recovery,       check_history,
    check_repairs,      check_links,        check_module_loading, check_running_module,
    check_driver_files, check_driver_state, check_engines,        check_toolkit,
    check_cdi,          check_schedulers,   check_claims,         check_sharing,
    check_network,      check_containers,   check_workloads,      check_usage,
    check_wsl,          check_launchers,    check_container_logs, check_components};

// Whether CUDA opens this device file.
bool cuda_needs(const std::string& path);

Draft& raise_not_requested(const Node& node, const ExaminedContainer& examined, const std::string& observed,
                           Findings& out);

// A running container of a pod with a claim, to which the runtime gave nothing of it.
bool has_unused_claim(const Node& node, const ExaminedContainer& examined);

// Whether the agent keeps the GPU, or an instance of it, off offer while it changes something.
bool is_held_back(const Snapshot& snapshot, const Gpu& gpu);
bool is_for_gpu(const MpsRecord& daemon, const Gpu& gpu);

// Whether this engine can inject GPUs through CDI, without a handler. True too if the specs were not read.
bool has_usable_cdi(const Node& node, const Engine& engine);

}  // namespace gpunode
