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

inline bool has_unread_change(const Engine& engine) {
  return std::ranges::any_of(engine.config.files,
                             [&](const ConfigFile& file) { return changed_since_start(engine, file); });
}

// Why the daemon may not come back from a restart; "" if nothing suggests that.
inline std::string restart_hazard(const Engine& engine) {
  if (const ConfigFile* file = engine.config.invalid_file()) return file->path + ": " + file->error;
  // A file can be moved into place with an old time, and the program can be upgraded under the daemon.
  for (const ConfigFile& file : engine.config.files) {
    if (!file.overruled.empty()) return file.path + ": " + file.overruled;
  }
  return {};
}

}  // namespace gpunode
