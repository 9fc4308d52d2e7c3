#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "knowledge/policy.h"
#include "metrics/counters.h"
#include "metrics/device_choice.h"

namespace gpunode {

using Milliseconds = std::chrono::milliseconds;

struct KubernetesSettings {
  bool enabled = true;
  std::string socket;      // "" for the usual places
  Strings resource_names;  // in addition to nvidia.com/*
  bool each_sharer = false, pod_uid = false, by_process = false;
};

struct MetricsSettings {
  std::string root = "/", driver_root;
  std::optional<Policy> policy;  // in place of the node's own file
  std::vector<Counter> counters;
  DeviceChoice devices;
  KubernetesSettings kubernetes;
  std::string job_directory;

  std::optional<Seconds> timeout;  // --timeout, if it was given
  Milliseconds interval{30'000}, findings_interval{300'000};
  Milliseconds xid_window{300'000}, clock_events_window{300'000};
  bool hold_devices = true;
  bool diagnoses = true;  // false if the agent supplies the diagnosis

  std::string node_name;  // "" for the node's host name
  bool no_hostname = false, old_label_names = false, dashes_in_model = false;

  std::function<void(const std::string&)> on_wait;  // as in DriverLimits

  // The timeout for reading the node's files and, when serving metrics, for each call about a GPU.
  [[nodiscard]] Clock::duration reading_timeout() const { return to_duration(timeout.value_or(Seconds(10))); }
};

}  // namespace gpunode
