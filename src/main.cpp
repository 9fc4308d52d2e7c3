#include <csignal>
#include <exception>
#include <span>
#include <tuple>

#include "base/worker.h"
#include "cli/commands.h"
#include "cli/drop_in_names.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cli/worker_command.h"

namespace gpunode {
namespace {

int run(int argc, char** argv) {
  const std::span words(argv, static_cast<size_t>(argc));
  if (const std::optional<int> code = run_by_name(words)) return *code;
  const std::string_view first = words.size() > 1 ? words[1] : "";
  // These two run often, so they skip the argument parser to start faster.
  if (words.size() == 2 && first == "--version") return print_version();
  if (words.size() == 3 && first == kWorkerCommand)
    return print_error(serve_as_worker(words[2]).message, kExitUsage);
  return run_program(
      {.name = "gpunode",
       .description = "gpunode names the root cause when NVIDIA GPUs do not work in containers.",
       .declare = declaration_for(first)},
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
