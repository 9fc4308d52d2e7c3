#pragma once

#include <map>
#include <set>
#include <string>

#include "metrics/node_state.h"
#include "metrics/settings.h"

namespace gpunode {

// Decides what to log: each problem when it begins and when it ends, and each missing field once.
class ChangeLogger {
 public:
  Strings new_lines(const NodeState& node, const MetricsSettings& settings);

 private:
  void log_change(const std::string& subject, const std::string& problem, Strings& lines);
  void log_device_choice(const NodeState& node, const DeviceChoice& devices, Strings& lines);
  void log_missing_fields(const GpuReading& reading, const MetricsSettings& settings, Strings& lines);

  std::map<std::string, std::string> problems_;
  std::set<std::string> missing_fields_;
  int64_t worker_failures_ = 0;
};

}  // namespace gpunode
