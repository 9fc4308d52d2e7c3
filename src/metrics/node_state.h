#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/shared_state.h"
#include "metrics/device_choice.h"
#include "metrics/findings_job.h"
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
  GpuIdentity identity;               // outlasts the reading
  std::optional<GpuReading> reading;  // gone as soon as the GPU fails
  std::optional<Clock::time_point> read_at;
  std::optional<Outage> outage;
  std::map<uint64_t, RecentEvents> clock_events;  // by NVML's bit

  // It gives a reading, but most of that is errors.
  [[nodiscard]] bool is_failing() const;
  void fail(Outage why) {
    reading.reset();
    outage = std::move(why);
  }
};

// All that the exporter knows. The page is a pure function of it.
struct NodeState {
  std::string hostname, driver_version;
  std::optional<Outage> outage;  // of the driver as a whole
  std::vector<GpuState> gpus;    // by NVML's index
  WorkloadInfo workloads;
  XidHistory xids;
  Fact<Diagnosis> diagnosis;
  Clock::time_point diagnosed_at;

  int64_t rounds = 0;  // of readings, whatever they found
  int64_t worker_failures = 0;
  std::string last_worker_failure;
  bool holds_devices = false;
  bool needs_no_gpu = false;  // it has none, and nobody expects one: an agent runs on every node

  void fail(const Outage& why);
  // "" is no failure.
  void note_worker_failure(const std::string& how);
  // Whether it is certain that no GPU and no instance is chosen.
  [[nodiscard]] bool has_nothing_of(const DeviceChoice& devices) const;
  [[nodiscard]] GpuIdentity identity_of(unsigned gpu) const;
  // The id of the finding that makes this GPU unfit; else "".
  [[nodiscard]] std::string cause_of_unfitness(const std::string& address) const;
  // Changes when the driver or a GPU fails or recovers, or a GPU is split anew.
  [[nodiscard]] std::string symptoms_of_driver() const;
};

using SharedNodeState = SharedState<NodeState>;

Outage outage_of(const DriverFault& fault);

}  // namespace gpunode
