#include "repair/device_control.h"

#include <csignal>
#include <thread>

#include "base/format.h"
#include "base/path.h"
#include "base/process.h"
#include "host/signals.h"
#include "inject/driver_parts.h"

namespace gpunode {
namespace {

// A monitor that polls the GPUs has them open only for moments.
constexpr int kTriesWhileInUse = 3;
constexpr std::chrono::seconds kPauseWhileInUse{1};

Result<void> run_to_success(const Command& command, Seconds timeout) {
  const Result<CommandResult> run = run_command(command, {.timeout = timeout, .merge_errors = true});
  if (!run) return fail(run.error());
  if (run->exit_code == 0) return {};
  constexpr size_t kLongestOutput = 300;
  return fail(fmt::format("{} exited with {}: {}", base_name(command.program), run->exit_code,
                          shorten(valid_utf8(join(owned(words(run->output)), " ")), kLongestOutput)),
              contains(lower(run->output), "in use by another") ? EBUSY : EIO);
}

}  // namespace

Result<std::string> find_nvidia_smi(const Host& host, const DriverFiles& driver) {
  for (const DriverPart& part : find_driver_parts(host, driver, driver.version(), "").parts) {
    if (base_name(part.host_path) == "nvidia-smi") return host.resolve(part.host_path);
  }
  return fail("the driver's nvidia-smi, which makes the reset, is not installed", ENOENT);
}

Result<void> reset_gpus(const Host& host, const std::string& root, const DriverFiles& driver,
                        const Strings& gpus, Seconds timeout) {
  const Result<std::string> program = find_nvidia_smi(host, driver);
  const Result<std::string> library = host.resolve(driver.nvml);
  if (!program || !library) return fail((program ? library : program).error());
  // From a pod, or beside a driver container, the loader would not find the driver's NVML by its name.
  const Command command{.program = root + *program,
                        .arguments = {"nvidia-smi", "--gpu-reset", "-i", join(gpus, ",")},
                        .environment = Strings{"LD_PRELOAD=" + root + *library},
                        .group = ProcessGroup::own};
  for (int tries = 1;; ++tries) {
    Result<void> reset = run_to_success(command, timeout);
    if (reset || reset.error().code != EBUSY || tries == kTriesWhileInUse) return reset;
    std::this_thread::sleep_for(kPauseWhileInUse);
  }
}

Result<void> reboot_by_systemd(const Host& host) {
  const Result<Process> init = read_process(host, 1);
  if (!init || !host.exists("/run/systemd/system") || host.value("/proc/1/comm") != "systemd")
    return fail("systemd does not run this node; name a program with --reboot-program");
  return signal_process(host, *init, SIGRTMIN + 5);  // systemd(1): starts reboot.target
}

Result<void> reboot_by_program(const std::string& program) {
  return run_to_success({.program = program, .arguments = {program}}, std::chrono::minutes(1));
}

}  // namespace gpunode
