#pragma once

#include <algorithm>

#include "runtimes/engine.h"

// Whether engines run, and on which configuration.
namespace gpunode {

inline bool any_daemon_runs(const std::vector<Engine>& engines) {
  return std::ranges::any_of(engines, [](const Engine& engine) { return engine.pid.has_value(); });
}

inline bool changed_since_start(const Engine& engine, const ConfigFile& file) {
  // A file's time and a process's start are each rounded down to a second.
  constexpr int64_t kClockSlack = 2;
  return file.modified > engine.started + kClockSlack;
}

}  // namespace gpunode
