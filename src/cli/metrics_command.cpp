#include <algorithm>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/metrics_settings.h"
#include "cli/terminal.h"
#include "daemon/daemon.h"
#include "metrics/exporter.h"

namespace gpunode {
namespace {

constexpr MetricsHelp kHelpOfMetrics{
    .timeout =
        "Time allowed for the whole command, or in a server for each call into the driver and each diagnosis "
        "(default: 40 for each call; in a server, 10 once NVML has started)",
    .listen = "Serve over HTTP, as on :9400",
    .node_name = "The Hostname label (default: the node's host name)"};

int exit_code_of(const NodeState& node) {
  const auto is_unfinished = [](const GpuState& gpu) {
    return gpu.outage && gpu.outage->reason == name_of(FaultKind::unfinished);
  };
  const auto fails = [&](const GpuState& gpu) {
    return (gpu.outage && !is_unfinished(gpu)) || gpu.is_failing();
  };
  if (!node.outage && std::ranges::any_of(node.gpus, fails)) return kExitProblem;
  if (!node.outage && std::ranges::none_of(node.gpus, is_unfinished)) return kExitFine;
  return node.diagnosis->health.node == Fitness::unfit ? kExitProblem : kExitUnknown;
}

int print_once(MetricsSettings settings) {
  settings.on_wait = progress_line();
  const NodeState node = measure_once(settings);
  flush_log(std::chrono::seconds(1));
  if (!node.diagnosis->policy_error.empty()) return kExitUsage;  // it has been logged
  const Page page = render_page(node, settings, Clock::now());
  return print(page.text + page.ages_at(Clock::now()),
               node.has_nothing_of(settings.devices) ? kExitUsage : exit_code_of(node));
}

int run_metrics(const MetricsOptions& options) {
  const Result<MetricsSettings> settings =
      options.listen ? resolve_daemon_settings(options) : resolve_metrics_settings(options);
  if (!settings) return print_error(settings.error().message, kExitUsage);
  if (!options.listen) return print_once(*settings);
  const Result<void> ran =
      run_daemon(settings->root, *options.listen, [&](Lifecycle& lifecycle, const ServeUntilStopped& serve) {
        Exporter exporter(*settings, lifecycle);
        serve([&](std::string_view path) { return exporter.answer(path); });
      });
  return ran ? kExitFine : print_error(ran.error().message, kExitUsage);
}

}  // namespace

void declare_metrics(Arguments program) {
  const auto options = std::make_shared<MetricsOptions>();
  declare_metrics_flags(
      program.command("metrics", "Print Prometheus metrics once, or serve them, as dcgm-exporter does",
                      [options] { return run_metrics(*options); }),
      *options, kHelpOfMetrics);
}

void declare_dcgm_exporter(Arguments program) {
  const auto options = std::make_shared<MetricsOptions>();
  options->listen = ListenAddress();
  options->collectors = kUsualCounters;
  options->settings.kubernetes.enabled = false;
  declare_metrics_flags(program, *options, kHelpOfMetrics);
  program.by_default([options] { return run_metrics(*options); });
}

}  // namespace gpunode
