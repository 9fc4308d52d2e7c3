#include <unistd.h>

#include <memory>
#include <tuple>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/interruption.h"
#include "burn_in/page.h"
#include "burn_in/past_events.h"
#include "burn_in/standing_faults.h"
#include "checks/baseline.h"
#include "checks/container/container_check.h"
#include "checks/container/probe.h"
#include "cli/check_flags.h"
#include "cli/check_output.h"
#include "cli/commands.h"
#include "cli/network_check_command.h"
#include "cli/observe.h"
#include "cli/writable_path.h"
#include "history/checks.h"

namespace gpunode {
namespace {

struct CheckOptions {
  NodeOptions node;
  TestChoices choices;
  Strings gpus;
  std::string if_busy = "skip", save_baseline, textfile, report;
  ContainerCheckRequest container;
  bool json = false;
};

// "0-3" is four indexes.
void add_gpu_names(std::string_view name, Strings& names) {
  constexpr uint64_t kHighestIndex = 255;
  const std::optional<uint64_t> first = to_unsigned(cut(name, "-").first);
  const uint64_t last = to_unsigned(cut(name, "-").second).value_or(kHighestIndex + 1);
  if (first && *first <= last && last <= kHighestIndex) {
    for (uint64_t index = *first; index <= last; ++index) names.push_back(std::to_string(index));
  } else {
    names.emplace_back(name);
  }
}

Result<CheckRequest> make_check_request(const CheckOptions& options) {
  Result<CheckRequest> chosen = request_for_tests(options.choices, options.node);
  if (!chosen) return chosen;
  CheckRequest& request = *chosen;
  request.if_busy = if_busy_named(options.if_busy).value_or(IfBusy::skip);
  request.timeout = options.node.timeout();
  request.records = options.report.empty() ? Records::before : Records::before_and_after;
  for (const std::string& list : options.gpus == Strings{"all"} ? Strings() : options.gpus) {
    for (const std::string_view name : split(list, ',')) {
      if (trim(name).empty()) return fail(fmt::format("--gpus: '{}' has an empty name", list));
      add_gpu_names(trim(name), request.gpus);
    }
  }
  return chosen;
}

Result<void> check_page_path(const std::string& path) {
  const Result<void> writable = path.empty() ? Result<void>() : check_writable(path);
  return writable ? writable : fail("--report: " + writable.error().message);
}

// Where no terminal shows a line of progress, a burn-in logs each tenth.
void log_progress(const CheckProgress& now, size_t& next_percent) {
  if (!now.is_burn_in || now.done < next_percent) return;
  next_percent = now.done / 10 * 10 + 10;
  std::ignore =
      write_all(STDERR_FILENO, "standard error", fmt::format("burn-in {}%: {}\n", now.done, now.activity));
}

Result<CheckReport> run_with_progress(CheckRequest request) {
  std::optional<Interruption> interruption;
  if (request.burn_in || request.records == Records::before_and_after)
    request.interruption = &interruption.emplace();
  const auto draw = progress_line();
  size_t next_percent = 0;
  request.on_progress = [&](const CheckProgress& now) {
    if (!draw) {
      log_progress(now, next_percent);
    } else if (now.is_burn_in) {
      draw(fmt::format("burn-in {}%: {}", now.done, now.activity));
    } else {
      draw(now.total == 0 ? now.activity : fmt::format("[{}/{}] {}", now.done, now.total, now.activity));
    }
  };
  Result<CheckReport> report = run_checks(request);
  if (report) add_standing_faults(request, *report);
  if (report) add_past_events(request, *report);
  if (draw) draw("");
  return report;
}

// A flag that would have no effect is refused.
Result<void> check_container_flags(const CheckOptions& options) {
  const TestChoices& choices = options.choices;
  if (words(join(choices.request.tests, ","), ",").size() > 1)
    return fail("the test container runs alone: name no other test with it");
  const std::initializer_list<std::pair<std::string_view, bool>> given = {
      {"--root", options.node.root != "/"},
      {"--gpus", !options.gpus.empty()},
      {"--if-busy", options.if_busy != "skip"},
      {"--level", choices.level != "quick"},
      {"--min", !choices.minimums.empty()},
      {"--duration", choices.request.burn_in.has_value()},
      {"--report", !options.report.empty()},
      {"--baseline", !choices.baseline.empty()},
      {"--save-baseline", !options.save_baseline.empty()},
      {"--slurm-job", !choices.request.own_slurm_job.empty()},
      {"--nccl-library", !choices.request.nccl_library.empty()},
      {"--nccl-sizes", choices.request.nccl_sizes.has_value()}};
  for (const auto& [flag, is_given] : given) {
    if (is_given) return fail(fmt::format("{} does not apply to `check container`", flag));
  }
  const std::string& image = options.container.image;
  if (image.starts_with('-') || image.find_first_of(" \t\r\n") != std::string::npos)
    return fail(fmt::format("--image: '{}' is not the name of an image", image));
  return {};
}

Result<CheckReport> run_chosen_tests(const CheckOptions& options) {
  ContainerCheckRequest request = options.container;
  if (!has(owned(words(join(options.choices.request.tests, ","), ",")), kContainerTest)) {
    if (!request.image.empty() || !request.runtime.empty())
      return fail("--image and --runtime apply only to `check container`");
    return check_root(options.node)
        .and_then([&] { return make_check_request(options); })
        .and_then([&](const CheckRequest& chosen) {
          return check_page_path(options.report).map([&] { return chosen; });
        })
        .and_then(run_with_progress);
  }
  request.driver_root = options.node.driver_root;
  request.timeout = options.node.timeout().value_or(request.timeout);
  if (const auto draw = progress_line()) request.on_progress = draw;
  return check_container_flags(options).map([&] { return check_containers(request); });
}

// Returns the exit code. A file that could not be written turns 0 into 3.
int write_check_files(const CheckOptions& options, const CheckReport& report) {
  int code = exit_code_of(report.status);
  const auto report_failure = [&](std::string_view flag, const Result<void>& written) {
    if (!written)
      code = print_error(fmt::format("{}: {}", flag, written.error().message),
                         code == kExitFine ? kExitUnknown : code);
  };
  // A busy node keeps its last results. Otherwise each job that runs there would clear an alert.
  if (!options.textfile.empty() && (!report.busy || ::access(options.textfile.c_str(), F_OK) != 0))
    report_failure("--textfile", write_atomically(options.textfile, check_to_prometheus(report)));
  if (!options.report.empty())
    report_failure("--report", write_atomically(options.report, check_to_html(report)));
  if (!options.save_baseline.empty()) {
    report_failure("--save-baseline", baseline_to_json(report).and_then([&](const Tree& baseline) {
      return write_atomically(options.save_baseline, to_json(baseline) + "\n");
    }));
  }
  return code;
}

int run_check(const CheckOptions& options) {
  const Result<CheckReport> report = run_chosen_tests(options);
  if (!report) return print_error(report.error().message, kExitUsage);
  const int code = write_check_files(options, *report);
  record_checks(options.node.root, *report);
  return options.json ? print_json(check_to_json(*report), code)
                      : print(render_check(Terminal::detect(), *report), code);
}

}  // namespace

void declare_check(Arguments program) {
  const auto options = std::make_shared<CheckOptions>();
  Arguments command = program.command("check", "Test idle GPUs: results, memory, bandwidth, load and NCCL",
                                      [options] { return run_check(*options); });
  Strings names = check_test_names();
  names.emplace_back(kContainerTest);
  declare_tests(command, options->choices, "all but container", names);
  declare_duration(command, options->choices.request);
  command.text("--report", "FILE", options->report,
               "Also write a page with serials, error counters, history and plots");
  command.text("--image", "IMAGE", options->container.image,
               "For container: run in this image, which is never pulled (default: an empty one)");
  command.choice("--runtime", {"docker", "podman", "containerd"}, options->container.runtime,
                 "For container: only this runtime (default: each that the node has)");
  command.list("--gpus", "GPU,...", options->gpus,
               "Indexes, UUIDs or PCI addresses (default: all that this process may use)");
  command.choice(
      "--if-busy", {"skip", "fail", "wait", "share"}, options->if_busy,
      "When a GPU is in use or allocated (default: skip). share tests it all the same, and judges no speed");
  command.text("--slurm-job", "ID", options->choices.request.own_slurm_job,
               "The job whose allocation is ours, and so not busy (default: $SLURM_JOB_ID)");
  command.text("--save-baseline", "FILE", options->save_baseline,
               "Write the speeds there, if the run passes");
  command.text("--textfile", "FILE", options->textfile, "Also write the results as Prometheus metrics");
  command.text("--root", "DIR", options->node.root, "Where the node's files are (default: /)");
  command.text("--driver-root", "DIR", options->node.driver_root, "The driver's directory under the root");
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time allowed for the whole command (default: 55, 300 or 1800, by level, beyond a burn-in; "
                  "300 for container)");
  declare_output(command, options->json);
  declare_network_check(command);
}

void declare_probe(Arguments program) {
  struct ProbeOptions {
    Strings devices;
    double seconds = 60;
  };
  const auto options = std::make_shared<ProbeOptions>();
  const auto run = [options] {
    return print(probe_to_line(probe_container(options->devices, Seconds(options->seconds))), kExitFine);
  };
  Arguments command = program.command("probe", "What `check container` runs in its container", run).hidden();
  command.list("DEVICE", "FILE", options->devices, "The device files that must be there");
  command.seconds("--timeout", options->seconds, "Time allowed for the driver");
}

}  // namespace gpunode
