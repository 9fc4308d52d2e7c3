#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"

// WSL has no kernel module. Its GPU and its driver come from Windows.
namespace gpunode {
namespace {

void linux_driver_in_wsl(const Node& node, Findings& out) {
  const DriverFiles& files = *node->driver_files;
  if (files.linux_library.empty()) return;
  const bool is_picked = !files.cuda.starts_with("/usr/lib/wsl/") || !files.nvml.starts_with("/usr/lib/wsl/");
  out.raise("wsl-linux-driver-installed", "",
            is_picked ? "the loader picks a Linux driver's library, which finds no GPU in WSL"
                      : "a Linux driver is installed in WSL, and a program that loads it finds no GPU")
      .as(is_picked ? Severity::error : Severity::warning)
      .seen(files.linux_library, "belongs to a Linux driver")
      .note(is_picked
                ? ""
                : "The loader prefers the one from Windows, but some programs look for libcuda by path.")
      .fix("Find the package that brought it.",
           fmt::format("{} {}", uses_dpkg(node) ? "dpkg -S" : "rpm -qf", shell_word(files.linux_library)))
      .usual_fix();
}

void no_gpu_from_windows(const Node& node, Findings& out) {
  const DriverState& driver = node->driver;
  const bool is_refused = driver.fault && driver.fault->kind == FaultKind::error;
  const bool has_windows_library = node->driver_files->nvml.starts_with("/usr/lib/wsl/");
  const bool lacks_device = node->system->has_dxg == false;
  if (!lacks_device && !(has_windows_library && (is_refused || driver.count == 0U))) return;
  Draft& draft = out.raise("wsl-gpu-unavailable", "", "Windows gives WSL no NVIDIA GPU");
  if (lacks_device) draft.seen("/dev/dxg", "missing");
  if (is_refused) draft.seen("NVML", describe(*driver.fault));
  if (driver.count == 0U) draft.seen("NVML", "sees no GPU");
}

}  // namespace

void check_wsl(const Node& node, Findings& out) {
  if (!node->system->wsl || node.inside()) return;
  linux_driver_in_wsl(node, out);
  no_gpu_from_windows(node, out);
}

}  // namespace gpunode
