#include <algorithm>

#include "cli/commands.h"
#include "cli/daemon.h"
#include "cli/terminal.h"

namespace gpunode {
namespace {

int exit_code_of(const NodeState& node) {
  if (!node.outage)
    return std::ranges::any_of(node.gpus, [](const GpuState& gpu) { return gpu.outage.has_value(); })
               ? kExitProblem
               : kExitFine;
  return std::ranges::count(node.diagnosis->findings, "error", &ActiveFinding::severity) > 0 ? kExitProblem
                                                                                             : kExitUnknown;
}

int print_once(const MetricsSettings& settings) {
  const NodeState node = measure_once(settings);
  const Page page = render_page(node, settings, Clock::now());
  const auto count = static_cast<unsigned>(node.gpus.size());
  const bool chose_none = count > 0 && settings.devices.left_out(count).size() == count;
  return print(page.text + page.ages_at(Clock::now()), chose_none ? kExitUsage : exit_code_of(node));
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
      *options);
}

void declare_dcgm_exporter(Arguments program) {
  const auto options = std::make_shared<MetricsOptions>();
  options->listen = ListenAddress();
  options->collectors = kUsualCounters;
  options->settings.kubernetes.enabled = false;
  declare_metrics_flags(program, *options);
  program.by_default([options] { return run_metrics(*options); });
}

}  // namespace gpunode
