#pragma once

#include <functional>

#include "cli/metrics_flags.h"
#include "metrics/exporter.h"

// What `metrics` and `agent` share: the exporter's settings, its port and its signals.
namespace gpunode {

constexpr std::string_view kUsualCounters = "/etc/dcgm-exporter/default-counters.csv";

// An error is the user's.
[[nodiscard]] Result<MetricsSettings> settle_metrics(const MetricsOptions& options);

// Answers HTTP with the handler, and returns when the process is told to stop.
using Serve = std::function<void(const HttpHandler&)>;
// Starts the exporter and calls `life`, which must call its second argument. Returns the exit code.
int run_daemon(const MetricsSettings& settings, const ListenAddress& address,
               const std::function<void(Exporter&, const Serve&)>& life);

}  // namespace gpunode
