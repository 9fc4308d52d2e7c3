#include <csignal>
#include <exception>
#include <span>
#include <tuple>

#include "base/path.h"
#include "base/worker.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "metrics/workers.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

void declare_commands(Arguments program) {
  declare_doctor(program);
  declare_explain(program);
  declare_gpus(program);
  declare_metrics(program);
  declare_ps(program);
  declare_snapshot(program);
}

int run(int argc, char** argv) {
  const std::span words(argv, static_cast<size_t>(argc));
  const std::string_view first = words.size() > 1 ? words[1] : "";
  // These two start often, and do without the parser.
  if (words.size() == 2 && first == "--version") return print_version();
  if (words.size() == 3 && first == kWorkerCommand)
    return print_error((is_metrics_job(words[2]) ? run_metrics_worker : run_worker)(words[2]).message,
                       kExitUsage);
  if (!words.empty() && base_name(words[0]) == "dcgm-exporter") {
    return run_program({.name = "dcgm-exporter",
                        .description = "gpunode, serving GPU metrics in place of dcgm-exporter.",
                        .declare = declare_dcgm_exporter},
                       argc, argv);
  }
  return run_program(
      {.name = "gpunode",
       .description = "gpunode names the root cause when NVIDIA GPUs do not work in containers.",
       .declare = declare_commands},
      argc, argv);
}

}  // namespace
}  // namespace gpunode

int main(int argc, char** argv) {
  // Whoever started us may have ignored SIGCHLD, and a worker's PID could then be reused before we signal it.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  try {
    return gpunode::run(argc, argv);
  } catch (const std::exception& error) {
    return gpunode::print_error(error.what(), gpunode::kExitUnknown);
  }
}
