#pragma once

#include <string_view>
#include <vector>

#include "runtimes/engine.h"

// The ways by which an engine can put a GPU into a container.
namespace gpunode {

// Where `gpunode prepare` installs the node's copy of gpunode by default.
constexpr std::string_view kPreparedDirectory = "/opt/gpunode/bin";
// Its first line is the PID of a daemon that has not read what `gpunode prepare` wrote for it.
constexpr std::string_view kRestartNeededFile = "/run/gpunode/restart-needed";

// The running engine that the kubelet uses, or null.
const Engine* kubelets_engine(const std::vector<Engine>& engines);
// The running engine that a kubelet most likely uses, for when no pod shows which. Null if none runs.
const Engine* likely_engine_for_pods(const std::vector<Engine>& engines);

// These two judge by the engine's files, which its daemon may not have read: see awaits_restart().
bool acts_on_cdi(const Engine& engine);
bool has_working_handler(const Engine& engine);

bool awaits_restart(const Host& host, const Engine& engine);

}  // namespace gpunode
