#include <csignal>
#include <exception>
#include <span>
#include <tuple>

#include "base/worker.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "snapshot/collect.h"

int main(int argc, char** argv) {
  // Whoever started us may have ignored SIGCHLD, and a worker's PID could then be reused before we signal it.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  try {
    const std::span arguments(argv, static_cast<size_t>(argc));
    if (arguments.size() == 3 && arguments[1] == gpunode::kWorkerCommand) {
      return gpunode::print_error(gpunode::run_worker(arguments[2]).message, gpunode::kExitUsage);
    }
    return gpunode::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    return gpunode::print_error(error.what(), gpunode::kExitUnknown);
  }
}
