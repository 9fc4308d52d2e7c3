#include "cli/fleet_command.h"

#include <fcntl.h>
#include <unistd.h>

#include <memory>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "runtimes/slurm_config.h"

namespace gpunode {
namespace {

struct FleetOptions {
  Strings paths, expected;
  std::optional<Policy> policy;
  FleetOutput output;
};

// `--html reports/*.json`, with the page's name forgotten, must not cost a report.
Result<void> write_page(const std::string& path, const std::string& page) {
  struct stat file {};
  if (::stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0) {
    const UniqueFd old(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!read_at(old, 0, 1).starts_with('<'))
      return fail(fmt::format("--html {}: it exists and is no HTML page, so it is left alone", path));
  }
  return write_atomically(path, page);
}

int run_fleet(const FleetOptions& options) {
  if (options.paths.empty() && ::isatty(STDIN_FILENO) != 0)
    return print_error(
        "name files or a directory, or pipe the nodes' answers in. See `gpunode fleet --help`.", kExitUsage);
  return show_fleet(read_fleet(options.paths.empty() ? Strings{"-"} : options.paths, options.expected,
                               options.policy.value_or(Policy())),
                    options.output);
}

std::string take_expected_hosts(const std::string& list, Strings& hosts) {
  constexpr size_t kMostHosts = 65535;
  hosts = expand_host_list(list);
  if (hosts.size() > kMostHosts) return fmt::format("it has more than {} hosts", kMostHosts);
  return hosts.empty() || host_list_in(list) != list
             ? fmt::format("'{}' is not a host list such as gpu[01-16]", list)
             : "";
}

}  // namespace

int show_fleet(const Fleet& fleet, const FleetOutput& output) {
  if (fleet.nodes.empty()) {
    for (const SkippedInput& input : fleet.skipped)
      std::ignore = print_error(input.source + ": " + input.reason, kExitUsage);
    return kExitUsage;
  }
  const NodeHealth verdict = fleet.verdict();
  int code = verdict == NodeHealth::broken    ? kExitProblem
             : verdict == NodeHealth::unknown ? kExitUnknown
                                              : kExitFine;
  // Input from a pipe cannot be read again, so the answer is printed even if the page is not written.
  if (!output.html_file.empty()) {
    if (const Result<void> written = write_page(output.html_file, fleet_to_html(fleet)); !written)
      code = print_error(written.error().message, kExitUsage);
  }
  if (output.format == "json") return print(fleet_to_json(fleet), code);
  return print(output.format == "html" ? fleet_to_html(fleet) : render_fleet(Terminal::detect(), fleet),
               code);
}

void declare_fleet_output(Arguments command, FleetOutput& output) {
  command.choice("-o,--output", {"text", "json", "html"}, output.format, "Output format (default: text)");
  command.text("--html", "FILE", output.html_file, "Also write the page with the node map to this file");
}

void declare_fleet(Arguments program) {
  const auto options = std::make_shared<FleetOptions>();
  Arguments command =
      program.command("fleet", "Group many nodes' faults by cause, and show the odd nodes out",
                      [options] { return run_fleet(*options); });
  command.list("FILE", "PATH", options->paths,
               "Reports, snapshots, histories or check results: files, directories, or - for standard input "
               "(the default)");
  command.custom(
      "--expect", "HOSTS",
      [&hosts = options->expected](const std::string& list) { return take_expected_hosts(list, hosts); },
      "The nodes that should have answered, such as gpu[01-16]");
  declare_policy(command, options->policy);
  declare_fleet_output(command, options->output);
}

}  // namespace gpunode
