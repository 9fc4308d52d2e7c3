#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "daemon/device_release.h"

namespace gpunode {
namespace {

struct ReleaseOptions {
  // A scan that is under way may wait this long for a slow driver.
  NodeOptions node{.timeout_seconds = 60};
  double seconds = kLongestRelease.count();
  bool ends = false, json = false;
};

std::string describe_reply(const ReleaseOptions& options, const ReleaseReply& reply) {
  const std::string daemon =
      reply.pid != 0 ? fmt::format("pid {}", reply.pid) : "a daemon in another PID namespace";
  if (!reply.is_acknowledged)
    return fmt::format("{}: no acknowledgement{}\n", daemon,
                       options.ends ? "" : "; it may still have the devices open");
  if (options.ends) return daemon + ": uses the devices again\n";
  return fmt::format("{}: has closed the devices, for {:g} s at most\n", daemon, options.seconds);
}

int run_release(const ReleaseOptions& options) {
  if (Seconds(options.seconds) > kLongestRelease)
    return print_error(fmt::format("--for: at most {:g} seconds; run the command again to extend a release",
                                   kLongestRelease.count()),
                       kExitUsage);
  if (const Result<void> root = check_root(options.node); !root)
    return print_error(root.error().message, kExitUsage);
  const auto replies = request_release(options.node.root, Seconds(options.ends ? 0 : options.seconds),
                                       Clock::now() + to_duration(Seconds(options.node.timeout_seconds)));
  if (!replies) return print_error(replies.error().message, kExitUnknown);

  const int code = std::ranges::all_of(*replies, &ReleaseReply::is_acknowledged) ? kExitFine : kExitUnknown;
  Tree daemons = Tree::List();
  std::string text = replies->empty() ? "No gpunode daemon of this user runs on the node.\n" : "";
  for (const ReleaseReply& reply : *replies) {
    daemons.push(Tree::object(
        {{"pid", reply.pid != 0 ? Tree(reply.pid) : Tree()}, {"acknowledged", reply.is_acknowledged}}));
    text += describe_reply(options, reply);
  }
  if (!options.json) return print(text, code);
  return print_json(Tree::object({{"schema", "gpunode.release/1"}, {"daemons", daemons}}), code);
}

}  // namespace

void declare_release(Arguments program) {
  const auto options = std::make_shared<ReleaseOptions>();
  Arguments command =
      program.command("release", "Have gpunode's daemons close the GPUs, before a reset or a driver reload",
                      [options] { return run_release(*options); });
  const Flag duration =
      command.seconds("--for", options->seconds,
                      "Seconds until they use the GPUs again by themselves (default and most: 600)");
  command.flag("--end", options->ends, "Let them use the GPUs again now").excludes(duration);
  command.text("--root", "DIR", options->node.root,
               "Where the node's files are: /host in a pod (default: /)");
  command.seconds("--timeout", options->node.timeout_seconds,
                  "Time to wait for their acknowledgements (default: 60)");
  declare_output(command, options->json);
}

}  // namespace gpunode
