#include <algorithm>

#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/terminal.h"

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
  return std::ranges::count(node.diagnosis->findings, "error", &ActiveFinding::severity) > 0 ? kExitProblem
                                                                                             : kExitUnknown;
}

int print_once(MetricsSettings settings) {
  settings.on_wait = progress_line();
  const NodeState node = measure_once(settings);
  const Page page = render_page(node, settings, Clock::now());
  return print(page.text + page.ages_at(Clock::now()),
               node.has_nothing_of(settings.devices) ? kExitUsage : exit_code_of(node));
}

int run_metrics(const MetricsOptions& options) {
  const Result<MetricsSettings> settings = settle_metrics(options);
  if (!settings) return print_error(settings.error().message, kExitUsage);
  if (!options.listen) return print_once(*settings);
  return run_daemon(*settings, *options.listen, [](Exporter& exporter, const Serve& serve) {
    serve([&](std::string_view path) { return exporter.answer(path); });
  });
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
