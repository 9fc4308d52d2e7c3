#pragma once

#include <functional>

#include "cli/metrics_flags.h"
#include "metrics/settings.h"

// What `metrics` and `agent` share: the exporter's settings, from their flags.
namespace gpunode {

constexpr std::string_view kUsualCounters = "/etc/dcgm-exporter/default-counters.csv";

// An error is the user's.
[[nodiscard]] Result<MetricsSettings> resolve_metrics_settings(const MetricsOptions& options);

// The same for a daemon, which also refuses to start with a mistake in the node's policy file.
[[nodiscard]] Result<MetricsSettings> resolve_daemon_settings(const MetricsOptions& options);

}  // namespace gpunode
