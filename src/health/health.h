#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/tree.h"
#include "diagnose/report.h"

// The one place that decides whether a GPU or a node is fit. docs/health.md has the rules.
namespace gpunode {

enum class Fitness : uint8_t { fit, unfit, unknown };
constexpr auto names_of(Fitness /*tag*/) {
  return std::to_array<std::string_view>({"fit", "unfit", "unknown"});
}

// One reason for which the node is unfit.
struct Fault {
  std::string cause;  // the id under which the report lists it
  Layer layer = Layer::hardware;
  Effect effect;
  bool is_node_wide = false;  // it names no GPU
  Strings gpus;               // those that it makes unfit
  GPUNODE_FIELDS(cause, layer, effect, is_node_wide, gpus)
};

struct GpuHealth {
  std::string address;  // "GPU 3" where it is not known
  Fitness state = Fitness::unknown;
  std::string cause;  // a finding's id, if it is unfit
  Cure cure = Cure::none;
  bool answered = false;
  GPUNODE_FIELDS(address, state, cause, cure, answered)

  // It works as far as could be seen. A part that was not checked takes no GPU out of service.
  [[nodiscard]] bool is_usable() const { return answered && state != Fitness::unfit; }
};

struct Health {
  Fitness node = Fitness::unknown;
  std::string cause;            // of the first fault
  Cure cure = Cure::none;       // for that cause
  std::vector<GpuHealth> gpus;  // in the order of `gpunode gpus`
  std::vector<Fault> faults;    // root causes first
  Gaps unchecked;               // what was not checked, of the parts that bear on the GPUs
  std::string unknown_reason;   // why the GPUs could not be examined at all; else ""
  // The cure for some finding, even a warning, is a reset or a reboot. An open device would prevent a reset.
  bool needs_devices_closed = false;
  GPUNODE_FIELDS(node, cause, cure, gpus, faults, unchecked, unknown_reason, needs_devices_closed)

  [[nodiscard]] const GpuHealth* find_gpu(std::string_view address) const;
  // The unchecked areas, as "kernel-log, cuda".
  [[nodiscard]] std::string unchecked_areas() const;
};

// The same for a finding in a stored report.
constexpr bool makes_node_unfit(Severity severity, Impact impact) {
  return severity == Severity::error && impact != Impact::workload;
}

// A pure function. It reads the report's unranked findings, so that no fault hides behind another.
// A silence of the driver that is shorter than `least_silence` leaves the state unknown.
Health assess(const Snapshot& snapshot, const Report& report, Seconds least_silence = {});

// The report's entry for that fault.
const Finding& finding_of(const Fault& fault, const Report& report);

// A call that got no answer, if it has not lasted `least_silence` and nothing else shows a hang; else "".
std::string find_brief_silence(const Snapshot& snapshot, Seconds least_silence);

Tree health_to_json(const Health& health);

}  // namespace gpunode
