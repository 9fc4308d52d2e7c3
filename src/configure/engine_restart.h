#pragma once

#include <chrono>
#include <string>

#include "runtimes/engine.h"

// Restarts containerd without talking to systemd: the daemon gets SIGTERM, and its unit restarts it.
namespace gpunode {

// Why a restart is not safe; "" if the daemon is sure to come back and every container keeps running.
std::string why_not_restart(const Host& host, const Engine& engine);

[[nodiscard]] Result<void> terminate_daemon(const Host& host, const Engine& engine);

// Whether a new daemon has come up, and stayed up for a moment.
bool comes_back(const Host& host, const Engine& engine, std::chrono::duration<double> timeout);

}  // namespace gpunode
