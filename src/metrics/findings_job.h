#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "base/worker.h"

// `doctor`, in a worker: its snapshot and its tables never weigh on the exporter's memory.
namespace gpunode {

struct Report;
struct Snapshot;

constexpr std::string_view kFindingsJob = "findings";

struct FindingsRequest {
  std::string root, driver_root;
  std::optional<Seconds> timeout;
  std::vector<unsigned> left_out;  // GPUs
  GPUNODE_FIELDS(root, driver_root, timeout, left_out)
};

struct ActiveFinding {
  std::string id, severity, layer;
  Strings subjects;
  GPUNODE_FIELDS(id, severity, layer, subjects)
};

struct GpuIdentity {
  std::string address, uuid, name;
  GPUNODE_FIELDS(address, uuid, name)
};

struct Diagnosis {
  std::vector<ActiveFinding> findings;  // the root cause first
  Strings unchecked;                    // areas
  std::vector<GpuIdentity> gpus;        // by index; it can name a GPU that never answered
  Strings unlisted;                     // the addresses of GPUs on the bus that NVML does not list
  GPUNODE_FIELDS(findings, unchecked, gpus, unlisted)
};

[[nodiscard]] Result<Diagnosis> run_diagnosis(const FindingsRequest& request, const Deadline& deadline);

void serve_findings_job(const FindingsRequest& request);
Diagnosis summarize_diagnosis(const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
