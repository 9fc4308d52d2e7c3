#pragma once

#include <chrono>
#include <string>

#include "runtimes/engine.h"

// Restarts containerd without talking to systemd: the daemon is asked to end, and its unit brings it back.
namespace gpunode {

// "" if that is sure to bring the daemon back and to leave every container running.
std::string why_not_restart(const Host& host, const Engine& engine);

[[nodiscard]] Result<void> ask_to_end(const Host& host, const Engine& engine);

// Whether a new daemon has come up, and stayed up for a moment.
bool comes_back(const Host& host, const Engine& engine, std::chrono::duration<double> patience);

}  // namespace gpunode
