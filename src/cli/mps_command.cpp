#include <filesystem>

#include "agent/mps/supervisor.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"

namespace gpunode {
namespace {

struct MpsOptions {
  NodeOptions node;
  bool stops = false, dry_run = false;
};

int run_mps(const MpsOptions& options) {
  if (const Result<void> root = check_root(options.node); !root)
    return print_error(root.error().message, kExitUsage);
  std::error_code ignored;  // the root has just been opened
  const MpsSupervision settings{.root = std::filesystem::absolute(options.node.root, ignored),
                                .driver_root = options.node.driver_root,
                                .stops = options.stops,
                                .dry_run = options.dry_run};
  if (!options.stops && !options.dry_run) {
    const Result<void> ran = supervise_mps(settings);
    return ran ? kExitFine : print_error(ran.error().message, kExitUnknown);
  }
  const Result<MpsRound> round = run_mps_round(settings);
  if (!round) return print_error(round.error().message, kExitUnknown);
  std::string text = round->steps.empty() && round->problems.empty() ? "Nothing to change.\n" : "";
  for (const std::string& step : round->steps)
    text += fmt::format("{}: {}\n", options.dry_run ? "To do" : "Done", printable(step));
  for (const std::string& problem : round->problems) text += fmt::format("Problem: {}\n", printable(problem));
  return print(text, round->problems.empty() ? kExitFine : kExitProblem);
}

}  // namespace

void declare_mps(Arguments program) {
  const auto options = std::make_shared<MpsOptions>();
  Arguments command = program.command("mps", "Run the MPS daemons that the agent asks for",
                                      [options] { return run_mps(*options); });
  command.flag("--dry-run", options->dry_run, "Print what would be changed now, and exit");
  command.flag("--stop", options->stops,
               "End the daemons that a killed run has left, restore the compute modes, and exit");
  declare_roots(command, options->node);
}

}  // namespace gpunode
