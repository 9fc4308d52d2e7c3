#include "cli/shim_command.h"

#include "base/path.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "inject/oci_config.h"
#include "inject/prestart/prestart.h"
#include "inject/shim/shim.h"

namespace gpunode {

int run_prestart_hook(const Strings& words) {
  if (has(words, "--version") || has(words, "-version")) return print_version();
  if (has(words, "poststart") || has(words, "poststop")) return kExitFine;
  if (!has(words, "prestart"))
    return print_error("usage: nvidia-container-runtime-hook prestart", kExitUsage);
  const Result<Tree> state = read_oci_state();
  if (!state) return print_error(state.error().message, kExitUsage);
  const Result<Tree> config = read_oci_config(join_path((*state)["bundle"].text(), "config.json"));
  if (!config) return print_error(config.error().message, kExitUsage);
  const Result<Strings> warnings = add_requested_gpus(*state, *config);
  if (!warnings) return print_error(warnings.error().message, kExitProblem);
  for (const std::string& warning : *warnings) warn(warning);
  return kExitFine;
}

int run_shim(const Strings& words) {
  return print_error(exec_runtime_with_gpus(words).message, kExitProblem);
}

}  // namespace gpunode
