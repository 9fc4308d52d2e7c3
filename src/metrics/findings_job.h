#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "base/worker.h"
#include "health/health.h"
#include "host/kernel_log.h"
#include "knowledge/policy.h"

// `doctor`, in a worker: its snapshot and its tables never weigh on the exporter's memory.
namespace gpunode {

constexpr std::string_view kFindingsJob = "findings";

struct FindingsRequest {
  std::string root, driver_root;
  std::optional<Seconds> timeout;
  std::vector<unsigned> left_out;  // GPUs
  std::optional<Policy> policy;
  KernelLog unsaved_faults;
  GPUNODE_FIELDS(root, driver_root, timeout, left_out, policy, unsaved_faults)
};

struct ActiveFinding {
  std::string id;
  Severity severity = Severity::error;
  Layer layer = Layer::hardware;
  Impact impact = Impact::node;
  Strings subjects;
  GPUNODE_FIELDS(id, severity, layer, impact, subjects)
};

struct GpuIdentity {
  std::string address, uuid, name;
  GPUNODE_FIELDS(address, uuid, name)
};

struct Diagnosis {
  std::vector<ActiveFinding> findings;  // the root cause first
  Strings unchecked;                    // areas
  std::vector<GpuIdentity> gpus;        // by index; it can name a GPU that never answered
  Health health;
  KernelLog unsaved_faults;  // that could not be remembered on the node
  std::string policy_error;
  PlacedPorts ports;
  std::vector<PortHistory> port_history;
  GPUNODE_FIELDS(findings, unchecked, gpus, health, unsaved_faults, policy_error, ports, port_history)
};

// Replies with a Diagnosis.
void serve_findings_job(const FindingsRequest& request);
// It also remembers the faults on the node.
Diagnosis conclude_diagnosis(const std::string& root, const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
