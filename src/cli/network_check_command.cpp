#include "cli/network_check_command.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>
#include <tuple>

#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/signals.h"
#include "cli/check_flags.h"
#include "cli/observe.h"
#include "network_check/network_check.h"
#include "network_check/report.h"

namespace gpunode {
namespace {

struct NetworkCheckOptions {
  NodeOptions node;
  LaunchWords words;
  TestChoices choices;
  std::string token_file;
  double join_seconds = Launch().join_timeout.count(), hang_seconds = Patience().collective.count();
  double least_share = CoordinatorSettings().least_share;
  bool json = false;
};

// One line is enough, so that a pipe or a terminal that stays open does not hold the run up.
Result<std::string> read_token_line(Seconds timeout) {
  const Clock::time_point deadline = Clock::now() + to_duration(timeout);
  std::string line;
  for (char letter = 0; letter != '\n' && line.size() <= 2 * kLongestToken; line += letter) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
        left <= 0 || ::poll(&input, 1, static_cast<int>(left)) <= 0)
      return fail("no line came on standard input in time");
    if (::read(STDIN_FILENO, &letter, 1) != 1) break;
  }
  return line;
}

Result<std::string> read_run_token(const NetworkCheckOptions& options) {
  if (options.token_file.empty()) return own_variable("GPUNODE_NETWORK_TOKEN");
  const Result<std::string> bytes = options.token_file == "-" ? read_token_line(Seconds(options.join_seconds))
                                                              : read_input(options.token_file, kLongestHello);
  if (!bytes) return fail("--token-file: " + bytes.error().message);
  std::string token = normalize_text(*bytes);
  if (trim(token).empty()) return fail("--token-file: the token is empty");
  return token;
}

Result<NetworkCheckRequest> make_network_request(const NetworkCheckOptions& options) {
  const Result<std::string> token =
      check_root(options.node).and_then([&] { return read_run_token(options); });
  if (!token) return fail(token.error());
  LaunchWords given = options.words;
  given.token = *token;
  std::array<char, HOST_NAME_MAX + 1> hostname{};
  ::gethostname(hostname.data(), HOST_NAME_MAX);
  Result<Launch> launch = resolve_launch(
      given, [](const char* name) { return own_variable(name); }, hostname.data());
  if (!launch) return fail(launch.error());
  launch->patience = {Seconds(options.hang_seconds)};
  launch->join_timeout = Seconds(options.join_seconds);
  launch->timeout = options.node.timeout().value_or(launch->timeout);
  return request_for_tests(options.choices, options.node).map([&](const CheckRequest& node) {
    return NetworkCheckRequest{*launch, node, {.least_share = options.least_share}};
  });
}

// Under srun and in a pod there is no terminal, so each stage gets a line.
std::function<void(const NetworkProgress&)> network_progress(bool is_quiet) {
  return [draw = progress_line(), is_quiet, stage = std::string()](const NetworkProgress& now) mutable {
    if (draw) return draw(now.stage.empty() ? "" : fmt::format("[{}/{}] {}", now.done, now.total, now.stage));
    if (std::exchange(stage, now.stage) != now.stage && !now.stage.empty() && !is_quiet)
      std::ignore = write_all(STDERR_FILENO, "standard error", fmt::format("gpunode: {}\n", now.stage));
  };
}

int run_network_check(const NetworkCheckOptions& options) {
  Result<NetworkCheckRequest> request = make_network_request(options);
  if (!request) return print_error(request.error().message, kExitUsage);
  if (request->launch.rank != 0) {
    const Result<void> ended = join_network_check(*request);
    return ended ? kExitFine : print_error(request->launch.node + ": " + ended.error().message, kExitUnknown);
  }
  // A job that is cancelled, or reaches its limit, still gets what is known.
  const UniqueFd stop = catch_signals({SIGINT, SIGTERM});
  const auto progress = network_progress(options.json);
  request->coordinator.stop_fd = stop.get();
  request->coordinator.on_progress = std::ref(progress);
  const Result<NetworkRun> run = lead_network_check(*request);
  progress({});
  if (!run) return print_error(run.error().message, kExitUnknown);
  const Judgement judgement = judge_network(*run);
  const int code = exit_code_of(judgement.status);
  return options.json ? print_json(network_check_to_json(*run, judgement), code)
                      : print(render_network_check(Terminal::detect(), *run, judgement), code);
}

void declare_launch(Arguments command, NetworkCheckOptions& options) {
  LaunchWords& given = options.words;
  command
      .text("--rank", "N", given.rank,
            "This process's number, from 0 (default: Slurm's, or $JOB_COMPLETION_INDEX)")
      .from_environment("GPUNODE_NETWORK_RANK");
  command.text("--size", "N", given.size, "How many nodes take part (default: Slurm's)")
      .from_environment("GPUNODE_NETWORK_SIZE");
  command
      .text("--coordinator", "HOST[:PORT]", given.coordinator,
            fmt::format("Rank 0 (default: the Slurm step's first node, port {})", kCoordinatorPort))
      .from_environment("GPUNODE_NETWORK_COORDINATOR");
  command.text("--node", "NAME", given.node, "This node's name (default: Slurm's, or the host name)")
      .from_environment("GPUNODE_NETWORK_NODE");
  command.text("--leaf", "NAME", given.leaf, "Its leaf switch (default: from Slurm's topology)")
      .from_environment("GPUNODE_NETWORK_LEAF");
  command.text("--token-file", "FILE", options.token_file,
               "The secret that the ranks share; - is standard input (default: $GPUNODE_NETWORK_TOKEN)");
}

}  // namespace

void declare_network_check(Arguments check) {
  const auto options = std::make_shared<NetworkCheckOptions>();
  Arguments command =
      check.command("network", "Test NCCL between nodes, and name the bad node, adapter or switch",
                    [options] { return run_network_check(*options); });
  declare_launch(command, *options);
  const auto take_share = [options](const std::string& text) {
    const uint64_t percent = to_unsigned(text.ends_with('%') ? cut(text, "%").first : text).value_or(101);
    options->least_share = static_cast<double>(percent) / 100;
    return percent <= 100 ? "" : fmt::format("'{}' is not a percentage from 0 to 100", text);
  };
  command.custom("--min-line-rate", "PERCENT", take_share,
                 "A pair below this share of its link's rate is slow (default: 60)");
  command.text("--nccl-library", "FILE", options->choices.request.nccl_library,
               "libnccl.so.2, under the root (default: searched for)");
  declare_roots(command, options->node);
  command.seconds("--join-timeout", options->join_seconds,
                  "How long the ranks wait for each other (default: 300)");
  command.seconds("--hang-timeout", options->hang_seconds,
                  "A collective that takes longer has hung (default: 30)");
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time allowed for the whole run (default: 1800)");
  declare_output(command, options->json);
}

}  // namespace gpunode
