#include <unistd.h>

#include <memory>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "knowledge/fix_route.h"
#include "validate/validate.h"

namespace gpunode {
namespace {

struct ValidateOptions {
  NodeOptions node;
  std::string part, kubelet_root;
  std::string ready_directory = "/run/nvidia/validations";
  double interval_seconds = 2;
  bool waits = false, writes_no_file = false, json = false;
};

int print_validation(const ValidateOptions& options, const ValidateOutcome& outcome) {
  const Validation& validation = outcome.validation;
  const int code = exit_code_of(validation.status);
  if (options.json) {
    return print_json(Tree::object({{"schema", "gpunode.validate/1"},
                                    {"part", options.part},
                                    {"status", name_of(validation.status)},
                                    {"reason", validation.reason},
                                    {"findings", validation.cause ? findings_to_json({*validation.cause})
                                                                  : Tree(Tree::List())},
                                    {"ready_file", Tree::text_or_null(outcome.ready_file)},
                                    {"unchecked", gaps_to_json(validation.unchecked)}}),
                      code);
  }
  const char* state = validation.is_ready() ? "ready" : code == kExitProblem ? "not ready" : "cannot tell";
  std::string text = fmt::format("{}: {}: {}\n", options.part, state, explain_in_a_line(validation));
  const Finding cause = validation.cause.value_or(Finding());
  for (const Evidence& one : cause.evidence)
    text += printable(fmt::format("  seen  {}: {}", one.source, one.observed)) + "\n";
  for (const FixStep& step : cause.fix) {
    text += fmt::format("  fix   {}\n", printable(step.text));
    if (!step.command.empty()) text += fmt::format("        {}\n", printable(command_for_reader(step)));
  }
  for (const Gap& gap : validation.is_ready() ? validation.unchecked : Gaps())
    text += printable(fmt::format("  not checked  {}: {}", gap.area, gap.reason)) + "\n";
  return print(text, code);
}

int run_validate(ValidateOptions options) {
  if (options.part == "toolkit") options.part = "runtime";
  const Result<Host> host = check_root(options.node).and_then([&] { return Host::open(options.node.root); });
  if (!host) return print_error(host.error().message, kExitUsage);
  const NodeOptions& node = options.node;
  const auto say_why_waiting = [&](const std::string& obstacle) {
    std::ignore = write_all(STDERR_FILENO, "standard error",
                            fmt::format("waiting for {}: {}\n", options.part, obstacle));
  };
  const ValidateOutcome outcome = validate(
      *host, {.part = from_name<NodePart>(options.part).value_or(NodePart::driver),
              .scan = {.root = node.root,
                       .driver_root = node.driver_root,
                       .timeout = node.timeout(),
                       .on_wait = progress_line(),
                       .policy = node.policy},
              .kubelet_root = options.kubelet_root,
              .ready_directory = options.writes_no_file ? "" : options.ready_directory,
              .interval = options.waits ? std::optional(Seconds(options.interval_seconds)) : std::nullopt,
              .on_new_obstacle = say_why_waiting});
  if (!outcome.policy_error.empty()) return print_error(outcome.policy_error, kExitUsage);
  const int code = print_validation(options, outcome);
  if (outcome.file_error.empty()) return code;
  return print_error(outcome.file_error + "; --no-ready-file does without it",
                     code == kExitProblem ? kExitProblem : kExitUnknown);
}

}  // namespace

void declare_validate(Arguments program) {
  const auto options = std::make_shared<ValidateOptions>();
  Arguments command =
      program.command("validate", "Succeed if a part of the node is ready: a gate for init containers",
                      [options] { return run_validate(*options); });
  command
      .choice("PART", {"driver", "runtime", "toolkit", "cuda", "plugin"}, options->part,
              "toolkit is another name for runtime")
      .required();
  const Flag waits =
      command.flag("--wait", options->waits, "Try until it is ready; for ever, unless --timeout is given");
  command.seconds("--interval", options->interval_seconds, "Time between two tries (default: 2)")
      .needs(waits);
  const Flag directory =
      command.text("--ready-folder", "DIR", options->ready_directory,
                   fmt::format("Where the readiness file goes (default: {})", options->ready_directory));
  command.flag("--no-ready-file", options->writes_no_file, "Neither write nor remove it").excludes(directory);
  command.text("--kubelet-root", "DIR", options->kubelet_root,
               "The kubelet's --root-dir (default: found by itself)");
  declare_roots(command, options->node);
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time allowed for the whole command (default: 10 for each try, and 60 more for CUDA)");
  declare_policy(command, options->node.policy);
  declare_output(command, options->json);
}

}  // namespace gpunode
