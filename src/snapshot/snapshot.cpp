#include "snapshot/snapshot.h"

#include <algorithm>

#include "base/version.h"
#include "runtimes/engine_state.h"

#include "snapshot/fault_memory.h"

namespace gpunode {

KernelLog standing_events(const Snapshot& snapshot) {
  KernelLog log = *snapshot.kernel_log;
  KernelLog remembered = snapshot.remembered_faults;
  for (KernelLog* events : {&log, &remembered})
    std::erase_if(*events, [&](const KernelEvent& one) { return is_cured(one, snapshot.cured_faults); });
  merge_events(remembered, log);
  return log;
}

bool is_inside_container(const System& system, const std::vector<Engine>& engines) {
  // A node can itself be a container, as in kind. It then runs an engine.
  return system.container_root && !any_daemon_runs(engines);
}

bool nvml_pids_are_visible(const Snapshot& snapshot) {
  const System& system = *snapshot.system;
  if (system.host_pid_namespace.value_or(!system.container_root) || system.wsl) return true;
  // Older drivers report the host's PIDs to every caller. Newer ones report PIDs in the caller's namespace,
  // and omit processes outside it.
  const bool gives_host_ids = Version(snapshot.driver.version) < Version("535.113.01");
  return gives_host_ids == system.proc_is_the_hosts;
}

}  // namespace gpunode
