#include "cli/metrics_settings.h"

#include "base/file.h"
#include "base/log.h"
#include "cli/observe.h"

namespace gpunode {
namespace {

constexpr std::string_view kUsualCountersTwin = "/etc/dcgm-exporter/dcp-metrics-included.csv";

Result<Counters> load_counters(const std::string& file) {
  if (file.empty()) return Counters{.rows = default_counters()};
  const Result<std::string> bytes = read_input(file, kMebibyte);
  // Manifests name these two because dcgm-exporter's image brings them along.
  if (!bytes && bytes.error().is_absence() && (file == kUsualCounters || file == kUsualCountersTwin))
    return load_counters("");
  return bytes.and_then([&](const std::string& text) { return parse_counters(text, file); });
}

Milliseconds in_milliseconds(double seconds) {
  return std::chrono::round<Milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

Result<MetricsSettings> resolve_metrics_settings(const MetricsOptions& options) {
  if (options.systemd_socket) return fail("--web-systemd-socket: gpunode opens its own socket; use --listen");
  if (const Result<void> root = check_root(options.node); !root) return fail(root.error());
  Result<Counters> counters = load_counters(options.collectors);
  if (!counters) return fail(counters.error());
  MetricsSettings settings = options.settings;
  settings.root = options.node.root;
  settings.driver_root = options.node.driver_root;
  settings.counters = std::move(counters->rows);
  settings.timeout = options.node.timeout();
  settings.findings_interval = in_milliseconds(options.findings_seconds);
  settings.hold_devices = !options.no_hold;
  settings.policy = options.node.policy;
  set_log_format(options.log_format == "json" ? LogFormat::json : LogFormat::text);
  for (const std::string& warning : counters->warnings) log_line(warning);
  for (const std::string& flag : options.ignored) log_line(flag + " has no effect in gpunode");
  if (options.ignored_switch) log_line("the switches for DCGM have no effect in gpunode");
  if (options.pod_labels)
    log_line("--kubernetes-enable-pod-labels has no effect: gpunode does not read pods from the API server");
  return settings;
}

Result<MetricsSettings> resolve_daemon_settings(const MetricsOptions& options) {
  const Result<Host> host = open_root(options.node.root);
  if (host && !options.node.policy) {
    if (const Policy policy = read_site_policy(*host); !policy.error.empty()) return fail(policy.error);
  }
  return resolve_metrics_settings(options);
}

}  // namespace gpunode
