#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fields.h"

// What a step of advice does, as data: gpunode plans repairs from it, and renders the step's command from it.
// An argument that is not known is empty, and the command shows it as a <blank>.
namespace gpunode {
namespace action {

enum class DeviceNodeSet : uint8_t { all, uvm, stale_uvm };
constexpr auto names_of(DeviceNodeSet /*tag*/) {
  return std::to_array<std::string_view>({"all", "uvm", "stale-uvm"});
}

struct CreateDeviceNodes {
  DeviceNodeSet nodes = DeviceNodeSet::all;
  GPUNODE_FIELDS(nodes)
  bool operator==(const CreateDeviceNodes&) const = default;
};

// The links in /dev/char, by which systemd finds the devices.
struct CreateLinks {
  bool operator==(const CreateLinks&) const = default;
};

struct InstallProgram {
  std::string directory;
  GPUNODE_FIELDS(directory)
  bool operator==(const InstallProgram&) const = default;
};

// Links to gpunode, named like the programs of the NVIDIA Container Toolkit.
struct InstallDropIns {
  bool operator==(const InstallDropIns&) const = default;
};

struct WriteCdiSpec {
  std::string path;
  std::string driver_root;  // "" for /
  GPUNODE_FIELDS(path, driver_root)
  bool operator==(const WriteCdiSpec&) const = default;
};

enum class RuntimeEdit : uint8_t { add_handler, set_as_default, enable_cdi, undo };
constexpr auto names_of(RuntimeEdit /*tag*/) {
  return std::to_array<std::string_view>({"add-handler", "set-as-default", "enable-cdi", "undo"});
}

struct ConfigureRuntime {
  std::string runtime;
  RuntimeEdit edit = RuntimeEdit::add_handler;
  std::string handler = "nvidia";
  std::string config;           // the file that the daemon reads; "" to find it
  bool is_usual_config = true;  // the command finds it without --config
  bool is_rootless = false;
  GPUNODE_FIELDS(runtime, edit, handler, config, is_usual_config, is_rootless)
  bool operator==(const ConfigureRuntime&) const = default;
};

struct LoadModule {
  std::string module;
  bool reloads = false;
  GPUNODE_FIELDS(module, reloads)
  bool operator==(const LoadModule&) const = default;
};

// Starts systemd units, now and at every boot.
struct EnableUnits {
  std::vector<std::string> units;
  GPUNODE_FIELDS(units)
  bool operator==(const EnableUnits&) const = default;
};

struct RestartUnit {
  std::string unit;
  bool is_user_unit = false;
  bool enables = false;  // it is to start at every boot too
  GPUNODE_FIELDS(unit, is_user_unit, enables)
  bool operator==(const RestartUnit&) const = default;
};

enum class Scheduler : uint8_t { unknown, kubernetes, slurm };
constexpr auto names_of(Scheduler /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "kubernetes", "slurm"});
}

struct Drain {
  Scheduler scheduler = Scheduler::unknown;
  std::string node, reason;
  GPUNODE_FIELDS(scheduler, node, reason)
  bool operator==(const Drain&) const = default;
};

struct EndProcess {
  std::string pid;
  GPUNODE_FIELDS(pid)
  bool operator==(const EndProcess&) const = default;
};

struct ResetGpu {
  std::string gpu;  // its PCI address
  GPUNODE_FIELDS(gpu)
  bool operator==(const ResetGpu&) const = default;
};

struct Reboot {
  bool is_talos = false;
  GPUNODE_FIELDS(is_talos)
  bool operator==(const Reboot&) const = default;
};

// Tests a GPU after its reset or the node's reboot, and returns it to service if it passes.
struct TestGpu {
  std::string gpu;  // its PCI address; "" for all
  GPUNODE_FIELDS(gpu)
  bool operator==(const TestGpu&) const = default;
};

struct SetMigMode {
  std::string gpu;  // its PCI address
  bool enabled = false;
  GPUNODE_FIELDS(gpu, enabled)
  bool operator==(const SetMigMode&) const = default;
};

// Destroys and creates MIG instances of one GPU.
struct ChangeMigInstances {
  std::string gpu;  // its PCI address
  GPUNODE_FIELDS(gpu)
  bool operator==(const ChangeMigInstances&) const = default;
};

struct SetComputeMode {
  std::string gpu;  // its PCI address
  bool is_exclusive = false;
  GPUNODE_FIELDS(gpu, is_exclusive)
  bool operator==(const SetComputeMode&) const = default;
};

// These two start and stop an MPS control daemon.
struct StartMps {
  std::string gpu;  // its UUID, or the name of a daemon for several
  GPUNODE_FIELDS(gpu)
  bool operator==(const StartMps&) const = default;
};

struct StopMps {
  std::string gpu;
  GPUNODE_FIELDS(gpu)
  bool operator==(const StopMps&) const = default;
};

// Takes something that gpunode has installed off the node.
struct Remove {
  std::string what;
  GPUNODE_FIELDS(what)
  bool operator==(const Remove&) const = default;
};

}  // namespace action

// In the order in which a repair makes them. ActionKind has the same order.
using Action = std::variant<action::CreateDeviceNodes, action::CreateLinks, action::InstallProgram,
                            action::InstallDropIns, action::WriteCdiSpec, action::ConfigureRuntime,
                            action::LoadModule, action::EnableUnits, action::RestartUnit, action::Drain,
                            action::EndProcess, action::ResetGpu, action::Reboot, action::TestGpu,
                            action::SetMigMode, action::ChangeMigInstances, action::SetComputeMode,
                            action::StartMps, action::StopMps, action::Remove>;

enum class ActionKind : uint8_t {
  create_device_nodes,
  create_links,
  install_program,
  install_drop_ins,
  write_cdi_spec,
  configure_runtime,
  load_module,
  enable_units,
  restart_unit,
  drain,
  end_process,
  reset,
  reboot,
  test,
  set_mig_mode,
  change_mig_instances,
  set_compute_mode,
  start_mps,
  stop_mps,
  remove
};
constexpr auto names_of(ActionKind /*tag*/) {
  return std::to_array<std::string_view>({"create-device-nodes",
                                          "create-links",
                                          "install-program",
                                          "install-drop-ins",
                                          "write-cdi-spec",
                                          "configure-runtime",
                                          "load-module",
                                          "enable-units",
                                          "restart-unit",
                                          "drain",
                                          "end-process",
                                          "reset",
                                          "reboot",
                                          "test",
                                          "set-mig-mode",
                                          "change-mig-instances",
                                          "set-compute-mode",
                                          "start-mps",
                                          "stop-mps",
                                          "remove"});
}
static_assert(names_of(ActionKind{}).size() == std::variant_size_v<Action>);

inline ActionKind kind_of(const Action& action) { return static_cast<ActionKind>(action.index()); }

// The shell command by which a person does it; "" if there is none.
std::string command_of(const Action& action);
// The file, runtime, module, unit, node or GPU that it acts on; "" for the whole node, or for a blank.
std::string target_of(const Action& action);
// Sets the argument that the command shows as <blank>, if the action has one.
void fill_blank(Action& action, std::string_view blank, std::string_view value);
bool has_blank(const Action& action);

}  // namespace gpunode
