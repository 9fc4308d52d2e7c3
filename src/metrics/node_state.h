#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/shared_state.h"
#include "metrics/device_choice.h"
#include "metrics/findings_job.h"
#include "metrics/idle.h"
#include "metrics/reading.h"
#include "metrics/workload_job.h"
#include "metrics/xid_history.h"

namespace gpunode {

// Why there is no data: one word for a label, and a sentence for the log.
struct Outage {
  std::string reason, detail;
  bool operator==(const Outage&) const = default;
};

struct GpuState {
  GpuIdentity identity;               // kept when the reading is dropped
  std::optional<GpuReading> reading;  // dropped as soon as the GPU fails
  std::optional<Clock::time_point> read_at;
  std::optional<Outage> outage;
  std::map<uint64_t, RecentEvents> clock_events;  // by NVML's bit

  // True if the GPU gives a reading, but many of its queries fail.
  [[nodiscard]] bool is_failing() const;
  void fail(Outage why) {
    reading.reset();
    outage = std::move(why);
  }
};

// Everything that the exporter knows. The metrics page is a pure function of it.
struct NodeState {
  std::string hostname, driver_version;
  std::optional<Outage> outage;  // of the driver as a whole
  std::vector<GpuState> gpus;    // by NVML's index
  WorkloadInfo workloads;
  AllottedDevices idle;
  IdleMeter idle_meter;
  XidHistory xids;
  Fact<Diagnosis> diagnosis;
  Clock::time_point diagnosed_at;

  int64_t rounds = 0;  // rounds of readings, successful or not
  int64_t worker_failures = 0;
  std::string last_worker_failure;
  bool holds_devices = false;
  bool needs_no_gpu = false;  // the node has no GPU and none is expected, as the agent runs on every node

  void fail(const Outage& why);
  // Does nothing if `how` is empty.
  void note_worker_failure(const std::string& how);
  // True only if it is certain that `devices` selects no GPU and no instance of this node.
  [[nodiscard]] bool has_nothing_of(const DeviceChoice& devices) const;
  [[nodiscard]] GpuIdentity identity_of(unsigned gpu) const;
  // The id of the finding that makes this GPU unfit, or "".
  [[nodiscard]] std::string cause_of_unfitness(const std::string& address) const;
  // A fingerprint that changes when the driver or a GPU fails or recovers, or MIG instances change.
  [[nodiscard]] std::string symptoms_of_driver() const;
};

using SharedNodeState = SharedState<NodeState>;

Outage outage_of(const DriverFault& fault);

}  // namespace gpunode
