#include <CLI/CLI.hpp>
#include <climits>
#include <sstream>

#include "base/build_version.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace gpunode {
namespace {

using Command = int (*)(const Options&);

CLI::Validator seconds_between(double least, double most) {
  const auto check = [=](const std::string& text) {
    double seconds = 0;
    const bool fits = CLI::detail::lexical_cast(text, seconds) && seconds >= least && seconds <= most;
    return fits ? std::string()
                : fmt::format("{} is not a number of seconds from {} to {}", text, least, most);
  };
  return {check, ""};
}

// A script's unset variable must not widen the question to the whole node.
CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "the value is empty" : ""); }, ""};
}

void add_output(CLI::App& command, Options& options) {
  const auto choose = [&options](const std::string& format) { options.json = format == "json"; };
  command.add_option_function<std::string>("-o,--output", choose, "Output format (default: text)")
      ->check(CLI::IsMember({"text", "json"}))
      ->type_name("");
}

std::vector<CLI::Option*> add_node(CLI::App& command, Options& options) {
  command
      .add_option("--timeout", options.timeout_seconds, "Time allowed for the whole command (default: 10)")
      ->type_name("SECONDS")
      ->check(seconds_between(0.1, 3600));
  return {
      command.add_option("--root", options.root, "Where the node's files are: /host in a pod (default: /)")
          ->type_name("DIR")
          ->check(not_empty()),
      command
          .add_option("--driver-root", options.driver_root,
                      "The driver's folder under the root (default: found by itself)")
          ->type_name("DIR")
          ->check(not_empty())};
}

void add_target(CLI::App& command, Options& options) {
  CLI::Option* pod = command.add_option("--pod", options.pod, "Examine this pod, and the node under it")
                         ->type_name("[NS/]NAME")
                         ->check(not_empty());
  CLI::Option* container =
      command.add_option("--container", options.container, "Examine this container, and the node under it")
          ->type_name("ID|NAME")
          ->check(not_empty())
          ->excludes(pod);
  const auto is_pid = [](const std::string& text) {
    const int64_t pid = to_integer(text).value_or(0);
    return pid > 0 && pid <= INT_MAX ? std::string() : fmt::format("'{}' is not a process id", text);
  };
  const auto choose = [&options](const std::string& text) {
    options.pid = static_cast<int>(to_integer(text).value_or(0));
  };
  command
      .add_option_function<std::string>("--pid", choose,
                                        "Examine what this process sees, and the node under it")
      ->type_name("N")
      ->check(CLI::Validator(is_pid, ""))
      ->excludes(pod)
      ->excludes(container);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "", "Print the version");
    app_.footer(
        "Exit codes: 0 fine or warnings only, 1 a problem was found, 2 bad usage or input, 3 could not "
        "tell.");
    app_.require_subcommand(0, 1);
    add_doctor();

    CLI::App& explain = add(
        "explain", "Give the likely causes of an error message, an Xid, an error code or a log", run_explain);
    explain.add_option("TEXT", options_.words, "The text, or - to read standard input");
    add_output(explain, options_);

    CLI::App& gpus = add("gpus", "List the GPUs", run_gpus);
    add_node(gpus, options_);
    add_output(gpus, options_);
    add_ps();

    CLI::App& snapshot =
        add("snapshot", "Write all that doctor looks at, as JSON without secrets", run_snapshot);
    snapshot.add_option("FILE", options_.file, "Where to write it (default: standard output)");
    add_target(snapshot, options_);
    add_node(snapshot, options_);
    snapshot.add_option("-o,--output", "A snapshot is always JSON")
        ->type_size(1)
        ->expected(1)
        ->check(CLI::IsMember({"json"}));
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion&) {
      return print_version();
    } catch (const CLI::CallForHelp&) {
      return print(app_.help(), kExitFine);
    } catch (const CLI::ParseError& error) {
      const std::string command =
          app_.get_subcommands().empty() ? "" : app_.get_subcommands().front()->get_name() + " ";
      return print_error(fmt::format("{}. See `gpunode {}--help`.", error.what(), command), kExitUsage);
    }
    return chosen_ != nullptr ? chosen_(options_) : print(app_.help(), kExitUsage);
  }

  static int print_version() { return print(fmt::format("gpunode {}\n", build_version()), kExitFine); }

 private:
  CLI::App& add(const char* name, const char* description, Command command) {
    return *app_.add_subcommand(name, description)->callback([this, command] { chosen_ = command; });
  }

  void add_doctor() {
    CLI::App& doctor = add("doctor", "Name the root cause of a broken GPU node or container", run_doctor);
    add_target(doctor, options_);
    CLI::Option* from =
        doctor.add_option("--from", options_.from, "Diagnose a snapshot; - reads standard input")
            ->type_name("FILE")
            ->check(not_empty());
    for (CLI::Option* live : add_node(doctor, options_)) from->excludes(live);
    add_output(doctor, options_);
  }

  void add_ps() {
    CLI::App& ps = add("ps", "List who uses each GPU: pod, container, Slurm job or unit", run_ps);
    ps.add_flag("--holders", options_.holders,
                "Also list everything that keeps a device open, and so blocks a reset or reload");
    CLI::Option* watch = ps.add_flag("--watch", options_.watch, "Keep the view up to date; q ends it");
    ps.add_option("--interval", options_.interval_seconds, "Time between two updates (default: 1)")
        ->type_name("SECONDS")
        ->check(seconds_between(0.1, 3600))
        ->needs(watch);
    add_node(ps, options_);
    add_output(ps, options_);
  }

  CLI::App app_{"gpunode names the root cause when NVIDIA GPUs do not work in containers.", "gpunode"};
  Options options_;
  Command chosen_ = nullptr;
};

}  // namespace

int run_command_line(int argc, char** argv) {
  if (argc == 2 && *std::next(argv) == std::string_view("--version")) return CommandLine::print_version();
  return CommandLine().run(argc, argv);
}

}  // namespace gpunode
