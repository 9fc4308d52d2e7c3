#include <unistd.h>

#include <charconv>
#include <cmath>
#include <memory>
#include <tuple>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "checks/baseline.h"
#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/observe.h"

namespace gpunode {
namespace {

struct CheckOptions {
  NodeOptions node{.timeout_seconds = 0};
  CheckRequest request;
  Strings gpus, minimums;
  std::string level = "quick", if_busy = "skip";
  std::string baseline, save_baseline, textfile;
  bool json = false;
};

std::optional<double> to_positive_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value) || value <= 0) return std::nullopt;
  return value;
}

// As nccl-tests reads it: a power of 1024, told by the first letter.
std::optional<uint64_t> to_message_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = lower(text.substr(digits));
  const size_t power = unit.empty() ? 0 : std::string_view(" kmg").find(unit.front(), 1);
  const uint64_t number = to_unsigned(text.substr(0, digits)).value_or(0);
  constexpr uint64_t kLargest = uint64_t{1} << 40U;
  if (power > 3 || !has({"", "b", "ib"}, unit.empty() ? "" : unit.substr(1)) || number == 0 ||
      number > kLargest >> 10 * power)
    return std::nullopt;
  const uint64_t size = number << 10 * power;
  return size % 1024 == 0 ? std::optional(size) : std::nullopt;
}

std::string take_nccl_sizes(const std::string& text, CheckRequest& request) {
  const auto [from, to] = cut(text, "-");
  const std::optional<uint64_t> first = to_message_size(from);
  const std::optional<uint64_t> last = contains(text, "-") ? to_message_size(to) : first;
  if (!first || !last || *first > *last)
    return fmt::format("'{}' is not a range of whole KiB, such as 512M-8G", text);
  request.nccl_sizes = {*first, *last};
  return {};
}

void read_check_environment(CheckRequest& request) {
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const auto [name, value] = cut(*entry, "=");
    if (name == "CUDA_VISIBLE_DEVICES") request.visible_devices = value;
    if (name == "SLURM_JOB_ID" && request.own_slurm_job.empty()) request.own_slurm_job = value;
    if (name.starts_with("NCCL_")) request.nccl_settings.emplace_back(*entry);
  }
}

Result<CheckRequest> make_check_request(const CheckOptions& options) {
  CheckRequest request = options.request;
  request.root = options.node.root;
  request.driver_root = options.node.driver_root;
  request.level = check_level_named(options.level).value_or(CheckLevel::quick);
  request.if_busy = if_busy_named(options.if_busy).value_or(IfBusy::skip);
  if (options.node.timeout_seconds > 0)
    request.timeout = std::chrono::duration<double>(options.node.timeout_seconds);
  for (const std::string& list : options.gpus) {
    for (const std::string_view name : split(list, ',')) {
      if (trim(name).empty()) return fail(fmt::format("--gpus: '{}' has an empty name", list));
      request.gpus.emplace_back(trim(name));
    }
  }
  for (const std::string& minimum : options.minimums) {
    const auto [name, text] = cut(minimum, "=");
    const std::optional<double> value = to_positive_number(trim(text));
    if (!value)
      return fail(fmt::format("--min: '{}' is not a figure and a number, such as nccl_busbw=420", minimum));
    request.minimums[std::string(trim(name))] = *value;
  }
  if (!options.baseline.empty()) {
    const Result<std::string> bytes = read_input(options.baseline, kMebibyte);
    if (!bytes) return fail("--baseline " + bytes.error().message);
    const Result<CheckBaseline> baseline = parse_baseline(*bytes);
    if (!baseline) return fail(fmt::format("--baseline {}: {}", options.baseline, baseline.error().message));
    request.baseline = *baseline;
  }
  read_check_environment(request);
  return request;
}

// One line of standard error, drawn over and over.
void draw_check_progress(std::string_view text) {
  const std::string line = printable(shorten(text, Terminal::detect().width - 4));
  std::ignore = write_all(STDERR_FILENO, "standard error", "\r\x1b[K" + line);
}

Result<CheckReport> run_with_progress(CheckRequest request) {
  if (::isatty(STDERR_FILENO) == 0) return run_checks(request);
  request.on_progress = [](const CheckProgress& now) {
    draw_check_progress(now.total == 0 ? now.activity
                                       : fmt::format("[{}/{}] {}", now.done, now.total, now.activity));
  };
  Result<CheckReport> report = run_checks(request);
  draw_check_progress("");
  return report;
}

// The exit code, which a file that could not be written turns from 0 into 3.
int write_check_files(const CheckOptions& options, const CheckReport& report) {
  int code = exit_code_of(report.status);
  const auto note = [&](std::string_view flag, const Result<void>& written) {
    if (!written)
      code = print_error(fmt::format("{}: {}", flag, written.error().message),
                         code == kExitFine ? kExitUnknown : code);
  };
  // A busy node keeps its last results, or each job would clear an alert.
  if (!options.textfile.empty() && (!report.busy || ::access(options.textfile.c_str(), F_OK) != 0))
    note("--textfile", write_atomically(options.textfile, check_to_prometheus(report)));
  if (!options.save_baseline.empty()) {
    note("--save-baseline", baseline_to_json(report).and_then([&](const Tree& baseline) {
      return write_atomically(options.save_baseline, to_json(baseline) + "\n");
    }));
  }
  return code;
}

int run_check(const CheckOptions& options) {
  const Result<CheckReport> report = check_root(options.node)
                                         .and_then([&] { return make_check_request(options); })
                                         .and_then(run_with_progress);
  if (!report) return print_error(report.error().message, kExitUsage);
  const int code = write_check_files(options, *report);
  return options.json ? print_json(check_to_json(*report), code)
                      : print(render_check(Terminal::detect(), *report), code);
}

void declare_check_verdicts(Arguments command, CheckOptions& options) {
  command.list("--min", "FIGURE=VALUE", options.minimums,
               "Fail below this, in GB/s or TFLOP/s. Figures: " + join(judged_figure_names()));
  const Flag baseline =
      command.text("--baseline", "FILE", options.baseline, "Fail if a speed has fallen below this file's");
  const auto take_tolerance = [&options](const std::string& text) {
    const double percent =
        to_positive_number(text.ends_with('%') ? cut(text, "%").first : text).value_or(100);
    options.request.baseline_tolerance = percent / 100;
    return percent < 100 ? "" : fmt::format("'{}' is not a percentage above 0 and below 100", text);
  };
  command
      .custom("--tolerance", "PERCENT", take_tolerance,
              "How far below the baseline a speed may be (default: 10)")
      .needs(baseline);
  command.text("--save-baseline", "FILE", options.save_baseline, "Write the speeds there, if the run passes");
}

}  // namespace

void declare_check(Arguments program) {
  const auto options = std::make_shared<CheckOptions>();
  CheckRequest& request = options->request;
  Arguments command = program.command("check", "Test idle GPUs: results, memory, bandwidth, load and NCCL",
                                      [options] { return run_check(*options); });
  command.list("TEST", "", request.tests, "Any of " + join(check_test_names()) + " (default: all)");
  command.choice("--level", {"quick", "standard", "long"}, options->level,
                 "About 10 seconds, 1 minute or 10 minutes (default: quick)");
  command.list("--gpus", "GPU,...", options->gpus,
               "Indexes, UUIDs or PCI addresses (default: all that this process may use)");
  command.choice("--if-busy", {"skip", "fail", "wait"}, options->if_busy,
                 "When a GPU is in use or allocated (default: skip)");
  command.text("--slurm-job", "ID", request.own_slurm_job,
               "The job whose allocation is ours, and so not busy (default: $SLURM_JOB_ID)");
  declare_check_verdicts(command, *options);
  command.text("--nccl-library", "FILE", request.nccl_library,
               "libnccl.so.2, under the root (default: searched for)");
  command.custom(
      "--nccl-sizes", "FROM-TO",
      [&request](const std::string& text) { return take_nccl_sizes(text, request); },
      "The all-reduce's sizes, such as 512M-8G (default: by level)");
  command.text("--textfile", "FILE", options->textfile, "Also write the results as Prometheus metrics");
  command.text("--root", "DIR", options->node.root, "Where the node's files are (default: /)");
  command.text("--driver-root", "DIR", options->node.driver_root, "The driver's folder under the root");
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time allowed for the whole command (default: 55, 300 or 1800, by level)");
  declare_output(command, options->json);
}

}  // namespace gpunode
