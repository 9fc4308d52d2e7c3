#pragma once

#include "agent/gpu_health_state.h"

namespace gpunode {

constexpr std::string_view kAgentStatePath = "/run/gpunode/agent.json";

// With no file, or that of another boot, the state is empty. A damaged file is an error.
[[nodiscard]] Result<GpuHealthState> load_agent_state(const Host& host);
[[nodiscard]] Result<void> save_agent_state(const Host& host, const GpuHealthState& state);

}  // namespace gpunode
