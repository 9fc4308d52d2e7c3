#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "driver/discovery.h"
#include "driver/gpu.h"
#include "driver/kernel_module.h"
#include "driver/mig_record.h"
#include "host/kernel_log.h"
#include "host/pci.h"
#include "host/saved_log.h"
#include "host/system.h"
#include "knowledge/policy.h"
#include "runtimes/cdi_specs.h"
#include "runtimes/components.h"
#include "runtimes/container.h"
#include "runtimes/engine.h"
#include "runtimes/kubelet.h"
#include "runtimes/launchers.h"
#include "runtimes/slurm_config.h"
#include "runtimes/toolkit.h"
#include "snapshot/container_view.h"
#include "snapshot/incidents.h"
#include "snapshot/network.h"
#include "snapshot/sharing.h"
#include "snapshot/workload.h"

namespace gpunode {

// What the user asked about. All empty: the whole node.
struct Target {
  std::optional<int> pid;
  std::string container, pod;
  std::string problem;     // why it was not examined
  bool not_found = false;  // the problem is the name, not the node
  GPUNODE_FIELDS(pid, container, pod, problem, not_found)

  [[nodiscard]] bool is_named() const { return pid || !container.empty() || !pod.empty(); }
};

// A known error message in a container's last lines: the words that matched, and no others.
struct LoggedError {
  std::string source, text;
  Strings causes;
  bool decisive = false, telling = false;
  GPUNODE_FIELDS(source, text, causes, decisive, telling)
};

struct ExaminedContainer {
  Container container;
  bool is_self = false;      // gpunode ran inside it
  Fact<ContainerView> view;  // absent while it does not run
  std::vector<LoggedError> errors;
  GPUNODE_FIELDS(container, is_self, view, errors)
};

// A process that uses a GPU or holds a device open.
struct GpuUser {
  std::optional<int> listed_as;  // the id in NVML's list, which can be a thread's
  Process process;
  std::string user;
  Owner owner;
  Strings devices;          // only for holders
  bool is_granted = false;  // its container's own specification names a GPU, as with DRA
  GPUNODE_FIELDS(listed_as, process, user, owner, devices, is_granted)
};

struct Holders {
  std::vector<GpuUser> processes;
  Strings modules;         // kernel modules that use the driver's
  int64_t unreadable = 0;  // processes whose descriptors are hidden from this user
  GPUNODE_FIELDS(processes, modules, unreadable)
};

// A line of Fabric Manager's log.
struct FabricError {
  std::string source, text;
  std::optional<int64_t> sxid;  // of a fatal error of an NVSwitch; none for a failure of multicast
  std::string address;          // that switch's
  GPUNODE_FIELDS(source, text, sxid, address)
};

struct Fabric {
  std::string manager_version;                                  // of its package
  std::string log_path, logged_version, logged_driver_version;  // from its last complaint about versions
  std::optional<bool> nvlsm_installed;
  std::vector<FabricError> errors;  // since it last started, in this boot
  GPUNODE_FIELDS(nvlsm_installed, manager_version, log_path, logged_version, logged_driver_version, errors)
};

struct DriverRoots {
  std::string requested;  // --driver-root
  Strings empty;          // directories meant to hold a driver that exist, or are pointed at, and hold none
  GPUNODE_FIELDS(requested, empty)
};

// Everything that the rules may know. Plain data: it holds no secret and refers to nothing outside itself.
struct Snapshot {
  Target target;
  Fact<System> system;
  Fact<PciBus> pci;
  Fact<KernelLog> kernel_log;  // of this boot
  SavedLog saved_log;
  KernelLog remembered_faults;  // of this boot, which the logs may have lost
  KernelLog cured_faults;       // of this boot, which a reset has ended
  Fact<Incidents> incidents = Fact<Incidents>::absent();
  Policy policy;
  Fact<KernelModule> module;
  Fact<DriverProc> driver_proc;
  Fact<DriverFiles> driver_files;
  Fact<DriverRoots> driver_roots;
  DriverState driver;
  Fact<Fabric> fabric;
  Fact<Network> network = Fact<Network>::absent();
  Fact<std::vector<PortHistory>> port_history = Fact<std::vector<PortHistory>>::absent();
  Fact<Services> services;
  Fact<std::vector<Engine>> engines;
  Fact<Toolkit> toolkit;
  Fact<std::vector<CdiSpec>> cdi_specs;
  Fact<Checkpoint> checkpoint;
  Fact<DevicePlugin> device_plugin;
  Fact<AgentRecord> agent = Fact<AgentRecord>::absent();
  Fact<DraSocket> dra_socket = Fact<DraSocket>::absent();
  Fact<std::vector<MpsRecord>> mps = Fact<std::vector<MpsRecord>>::absent();
  Fact<MigRecord> mig_record = Fact<MigRecord>::absent();
  Fact<InotifyUse> inotify;
  Fact<SlurmConfig> slurm;
  Fact<Launchers> launchers = Fact<Launchers>::absent();
  Fact<std::vector<Component>> components = Fact<std::vector<Component>>::absent();
  Fact<std::vector<ExaminedContainer>> containers;
  Fact<std::vector<Workload>> workloads = Fact<std::vector<Workload>>::absent();
  Fact<std::vector<GpuUser>> users;
  Fact<Holders> holders;
  std::vector<Owner>
      live_pods;  // running containers with an allocation, and pods with a claim; only for `ps`
  Gaps gaps;
  Gaps lost_workers;  // what they did not read may hold any fault
  GPUNODE_FIELDS(target, system, pci, kernel_log, saved_log, remembered_faults, cured_faults, incidents,
                 policy, module, driver_proc, driver_files, driver_roots, driver, fabric, network,
                 port_history, services, engines, toolkit, cdi_specs, checkpoint, device_plugin, agent,
                 dra_socket, mps, mig_record, inotify, slurm, launchers, components, containers, workloads,
                 users, holders, live_pods, gaps, lost_workers)

  void adopt_saved_events() {
    if (saved_log.this_boot) kernel_log = std::move(*saved_log.this_boot);
    saved_log.this_boot.reset();
  }
  // The version of the loaded module, or else NVML's word for it; "" if neither is known.
  [[nodiscard]] const std::string& running_driver() const {
    return module->version.empty() ? driver.version : module->version;
  }
};

enum class Needed : uint8_t { always, with_pci, on_the_node };
struct SectionArea {
  std::string_view section, area;
  Layer layer;
  Needed needed = Needed::always;
};
// For each Fact of a Snapshot: under which area, and in which layer, it is reported as not checked.
constexpr auto kSectionAreas = std::to_array<SectionArea>({
    {"system", "system", Layer::hardware},
    {"pci", "pci", Layer::hardware, Needed::with_pci},
    {"kernel_log", "kernel-log", Layer::kernel},
    {"incidents", "repairs", Layer::hardware},
    {"module", "kernel-module", Layer::kernel},
    {"driver_proc", "kernel-module", Layer::kernel},
    {"driver_files", "driver-files", Layer::driver},
    {"driver_roots", "driver-files", Layer::driver},
    {"fabric", "fabric-manager", Layer::driver, Needed::on_the_node},
    {"services", "processes", Layer::runtime, Needed::on_the_node},
    {"engines", "runtime", Layer::runtime, Needed::on_the_node},
    {"toolkit", "runtime", Layer::runtime, Needed::on_the_node},
    {"cdi_specs", "cdi", Layer::runtime, Needed::on_the_node},
    {"checkpoint", "kubelet", Layer::runtime, Needed::on_the_node},
    {"device_plugin", "kubelet", Layer::runtime, Needed::on_the_node},
    {"agent", "kubelet", Layer::runtime, Needed::on_the_node},
    {"dra_socket", "kubelet", Layer::runtime, Needed::on_the_node},
    {"mps", "mps", Layer::runtime, Needed::on_the_node},
    {"mig_record", "mig", Layer::driver, Needed::on_the_node},
    {"inotify", "kubelet", Layer::runtime, Needed::on_the_node},
    {"slurm", "slurm", Layer::runtime, Needed::on_the_node},
    {"launchers", "runtime", Layer::runtime, Needed::on_the_node},
    {"components", "processes", Layer::runtime, Needed::on_the_node},
    {"network", "network", Layer::network},
    {"port_history", "port-counters", Layer::network},
    {"containers", "containers", Layer::container},
    {"workloads", "python", Layer::workload},
    {"users", "gpu-users", Layer::container},
    {"holders", "gpu-users", Layer::container},
});

// This boot's kernel messages and remembered faults, without those that a reset has cured.
KernelLog standing_events(const Snapshot& snapshot);

// Whether gpunode looked from inside a container, and so saw that container's files, not the node's.
bool is_inside_container(const System& system, const std::vector<Engine>& engines);

// Whether NVML's process ids are those of the /proc that gpunode reads.
bool nvml_pids_are_visible(const Snapshot& snapshot);

}  // namespace gpunode
