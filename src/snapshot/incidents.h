#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"
#include "host/host.h"

// How far the repair of each GPU has come. An open incident keeps its GPU out of service, also across a
// reboot, until it has passed its tests. docs/repair.md has the format.
namespace gpunode {

constexpr const char* kIncidentsPath = "/var/lib/gpunode/incidents.json";

// A stage is saved before its step starts, so that a crash cannot lead to a loop.
enum class IncidentStage : uint8_t { resetting, rebooting, untested, reset_failed, test_failed, closed };
constexpr auto names_of(IncidentStage /*tag*/) {
  return std::to_array<std::string_view>(
      {"resetting", "rebooting", "untested", "reset-failed", "test-failed", "closed"});
}

struct Incident {
  std::string gpu;    // its PCI address; "" for a fault of all GPUs, or of one that has left the bus
  std::string uuid;   // "" if the GPU did not say
  std::string cause;  // a finding's id; "" for a healthy GPU that had to be reset with its NVLink peer
  int64_t opened = 0, changed = 0;  // Unix seconds
  std::string boot;                 // in which it last changed
  IncidentStage stage = IncidentStage::untested;
  int64_t resets = 0;  // that were started
  bool was_rebooted = false;
  std::string detail;                   // why the reset or the test failed
  std::optional<GpuSettings> settings;  // from before the reset, until they have been restored
  GPUNODE_FIELDS(gpu, uuid, cause, opened, changed, boot, stage, resets, was_rebooted, detail, settings)

  [[nodiscard]] bool is_open() const { return stage != IncidentStage::closed; }
  [[nodiscard]] bool has_failed() const {
    return stage == IncidentStage::reset_failed || stage == IncidentStage::test_failed;
  }
};
using Incidents = std::vector<Incident>;  // the oldest first

// A file that is damaged, or has another schema, is an error.
[[nodiscard]] Result<Incidents> read_incidents(const Host& host);
// Replaces the file atomically, and flushes it. The caller holds the node's lock.
[[nodiscard]] Result<void> write_incidents(const Host& host, Incidents incidents);

}  // namespace gpunode
