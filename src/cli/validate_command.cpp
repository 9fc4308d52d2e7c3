#include <unistd.h>

#include <memory>
#include <thread>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "cli/validate_parts.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr Seconds kTimeForKubelet{10};
constexpr Seconds kTimeForCuda{60};
constexpr Seconds kLeastTimeToTry{1};

struct ValidateOptions {
  NodeOptions node;
  std::string part, kubelet_root;
  std::string ready_directory = "/run/nvidia/validations";
  double interval_seconds = 2;
  bool waits = false, writes_no_file = false, json = false;

  // The GPU Operator calls the runtime "toolkit".
  [[nodiscard]] std::string ready_file() const {
    return join_path(ready_directory, (part == "runtime" ? "toolkit" : part) + "-ready");
  }
};

struct Attempt {
  Snapshot snapshot;
  Validation validation;
};

// The Operator's scripts source this. Its pods have the node at /host and a driver container at /driver-root.
std::string describe_driver_for_shells(const DriverFiles& files) {
  const bool on_host = clean_path(files.root) == "/";
  const bool has_own_devices = !on_host && !files.nodes.empty();
  return fmt::format(
      "IS_HOST_DRIVER={}\nNVIDIA_DRIVER_ROOT={}\nDRIVER_ROOT_CTR_PATH={}\nNVIDIA_DEV_ROOT={}\n"
      "DEV_ROOT_CTR_PATH={}\n",
      on_host, shell_word(clean_path(files.root)), on_host ? "/host" : "/driver-root",
      has_own_devices ? shell_word(clean_path(files.root)) : "/", has_own_devices ? "/driver-root" : "/host");
}

Result<void> update_ready_file(const Host& host, const ValidateOptions& options, const Attempt& attempt) {
  const std::string path = options.ready_file();
  if (options.writes_no_file) return {};
  if (!attempt.validation.is_ready()) return host.exists(path) ? remove_entry(host, path) : Result<void>();
  return replace_file(
      host, path, options.part == "driver" ? describe_driver_for_shells(*attempt.snapshot.driver_files) : "");
}

Attempt try_once(const Host& host, const ValidateOptions& options, std::optional<Seconds> left) {
  const Clock::time_point start = Clock::now();
  const bool asks_more = options.part == "cuda" || options.part == "plugin";
  CollectRequest look{
      .root = options.node.root, .driver_root = options.node.driver_root, .on_wait = progress_line()};
  if (left) {
    const Seconds share = *left / (asks_more ? 2 : 1);
    // One hung attempt must not use up a long --wait.
    if (!options.waits || share < look.longest_time()) look.timeout = share;
  }
  Attempt attempt{.snapshot = collect(look)};
  Seconds to_ask = options.part == "cuda" ? kTimeForCuda : kTimeForKubelet;
  if (left) to_ask = *left - (Clock::now() - start);
  attempt.validation = validate_part(host, attempt.snapshot,
                                     {.part = options.part,
                                      .root = options.node.root,
                                      .driver_root = options.node.driver_root,
                                      .kubelet_root = options.kubelet_root,
                                      .timeout = to_ask});
  return attempt;
}

// Without evidence, whose times and counts change while the cause does not.
std::string explain_in_a_line(const Validation& validation) {
  const std::optional<Finding>& cause = validation.cause;
  if (!cause) return printable(validation.reason);
  return printable(fmt::format("{}{} [{}]", validation.reason,
                               cause->summary == validation.reason ? "" : ": " + cause->summary, cause->id));
}

int print_validation(const ValidateOptions& options, const Validation& validation, bool has_file) {
  const int code = exit_code_of(validation.status);
  if (options.json) {
    return print_json(
        Tree::object(
            {{"schema", "gpunode.validate/1"},
             {"part", options.part},
             {"status", name_of(validation.status)},
             {"reason", validation.reason},
             {"findings", validation.cause ? findings_to_json({*validation.cause}) : Tree(Tree::List())},
             {"ready_file", Tree::text_or_null(has_file ? options.ready_file() : "")}}),
        code);
  }
  const char* state = validation.is_ready() ? "ready" : code == kExitProblem ? "not ready" : "cannot tell";
  std::string text = fmt::format("{}: {}: {}\n", options.part, state, explain_in_a_line(validation));
  const Finding cause = validation.cause.value_or(Finding());
  for (const Evidence& one : cause.evidence)
    text += printable(fmt::format("  seen  {}: {}", one.source, one.observed)) + "\n";
  for (const FixStep& step : cause.fix) {
    text += fmt::format("  fix   {}\n", printable(step.text));
    if (!step.command.empty()) text += fmt::format("        {}\n", printable(step.command));
  }
  return print(text, code);
}

int run_validate(ValidateOptions options) {
  if (options.part == "toolkit") options.part = "runtime";
  const Result<Host> host = check_root(options.node).and_then([&] { return Host::open(options.node.root); });
  if (!host) return print_error(host.error().message, kExitUsage);
  const Clock::time_point start = Clock::now();
  const auto time_left = [&]() -> std::optional<Seconds> {
    if (options.node.timeout_seconds == 0) return std::nullopt;
    return Seconds(options.node.timeout_seconds) - (Clock::now() - start);
  };
  for (std::string told;;) {
    const Clock::time_point began = Clock::now();
    const Attempt attempt = try_once(*host, options, time_left());
    if (const Result<void> kept = update_ready_file(*host, options, attempt); !kept) {
      std::ignore = print_validation(options, attempt.validation, false);
      return print_error(kept.error().message + "; --no-ready-file does without it",
                         attempt.validation.status == CheckStatus::failed ? kExitProblem : kExitUnknown);
    }
    // An attempt that is cut short would blame the driver for being slow.
    const Seconds needed =
        Seconds(options.interval_seconds) + std::max<Seconds>(2 * (Clock::now() - began), kLeastTimeToTry);
    if (attempt.validation.is_ready() || !options.waits || time_left().value_or(needed) < needed)
      return print_validation(options, attempt.validation,
                              attempt.validation.is_ready() && !options.writes_no_file);
    if (const std::string why = explain_in_a_line(attempt.validation); why != told) {
      std::ignore =
          write_all(STDERR_FILENO, "standard error", fmt::format("waiting for {}: {}\n", options.part, why));
      told = why;
    }
    std::this_thread::sleep_for(Seconds(options.interval_seconds));
  }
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
  declare_output(command, options->json);
}

}  // namespace gpunode
