#include "cli/container_cli_command.h"

#include <syslog.h>
#include <unistd.h>

#include "base/build_version.h"
#include "base/debug.h"
#include "base/format.h"
#include "cli/dialogue.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "inject/container_cli/commands.h"

namespace gpunode {
namespace {

// The release of libnvidia-container whose command line this follows. Callers compare it with their minimum.
constexpr std::string_view kFollowedVersion = "1.18.0";
constexpr std::string_view kContainerCliHelp =
    "gpunode, answering as nvidia-container-cli for Enroot, Apptainer, LXC and Incus.\n"
    "Usage: nvidia-container-cli [--root=DIR] [--debug=FILE] COMMAND\n"
    "  configure --no-cgroups|--pid=PID [--device=LIST] [--require=CONDITION]... [--compute] [--utility]\n"
    "            [--video] [--graphics] [--display] [--ngx] ROOTFS\n"
    "  list [--device=LIST] [--binaries] [--libraries] [--ipcs] [--firmwares]\n"
    "  info [--csv]\n";

int refuse_call(const std::string& message) {
  print_dialogue(fmt::format("nvidia-container-cli: {}\n", printable(message)));
  return kExitProblem;
}

// LXC shows nothing of a hook that fails.
void send_to_syslog(const std::string& message) {
  ::alarm(2);  // syslog() blocks while its daemon does not read
  ::openlog("nvidia-container-cli", LOG_PID, LOG_USER);
  ::syslog(LOG_ERR, "%s", printable(message).c_str());
}

}  // namespace

int run_container_cli(const Strings& words) {
  const Result<ContainerCliCall> call = parse_container_cli(words);
  if (!call) return refuse_call("input error: " + call.error().message);
  if (call->command == "help") return print(kContainerCliHelp, kExitFine);
  if (call->command == "version")
    return print(fmt::format("cli-version: {0}\nlib-version: {0}\nimplementation: gpunode {1}\n",
                             kFollowedVersion, build_version()),
                 kExitFine);
  // The file is never opened: a user could name any, and root would write to it.
  if (call->debug) enable_debug();
  const Result<ContainerCliAnswer> answer = run_container_cli_call(*call);
  if (!answer) {
    const int code = refuse_call(answer.error().message);
    if (call->command == "configure") send_to_syslog(answer.error().message);
    return code;
  }
  for (const std::string& warning : answer->warnings) warn(warning);
  return print(answer->output, kExitFine);
}

}  // namespace gpunode
