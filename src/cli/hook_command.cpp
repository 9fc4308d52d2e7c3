#include "cli/hook_command.h"

#include <sys/stat.h>

#include "base/format.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "inject/hook/hook.h"
#include "inject/oci_config.h"

namespace gpunode {
namespace {

constexpr std::string_view kHelp =
    "Prepares a container's root for the driver. Container runtimes call it, with the container's\n"
    "state on standard input.\n"
    "Usage: gpunode hook inject [--library SONAME::PATH]... [--link TARGET::PATH]...\n"
    "                           [--host-driver-version VERSION] [--skip STEP]...\n"
    "The hooks of nvidia-cdi-hook are accepted in place of `inject`.\n";

bool asks_for_help(const Strings& words) { return has(words, "--help") || has(words, "-h"); }

}  // namespace

int run_hook_command(const Strings& words) {
  if (asks_for_help(words)) return print(kHelp, kExitFine);
  if (words == Strings{"--version"}) return print_version();
  const Result<HookPlan> plan = parse_hook(words);
  // The spec may have been written for another version. An unknown hook in it must not stop every container.
  if (!plan && plan.error().code == ENOSYS)
    return print_error(fmt::format("warning: {}; it is skipped", plan.error().message), kExitFine);
  if (!plan) return print_error("hook: " + plan.error().message, kExitUsage);
  // Some runtimes start a hook inside the image.
  if (::chdir("/") != 0) return print_error(fail_errno("/").value().message, kExitProblem);
  ::umask(022);
  const Result<Host> image = read_oci_state().and_then(
      [&](const Tree& state) { return open_container_root(state, plan->config_path); });
  if (!image) return print_error("hook: " + image.error().message, kExitUsage);
  const Result<Strings> warnings = run_hook(*image, *plan);
  if (!warnings) return print_error("hook: in the container, " + warnings.error().message, kExitProblem);
  for (const std::string& warning : *warnings) warn(warning);
  return kExitFine;
}

}  // namespace gpunode
