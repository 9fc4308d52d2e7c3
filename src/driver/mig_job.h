#pragma once

#include <string>

#include "driver/driver_events.h"
#include "driver/mig_gpu.h"
#include "host/host.h"

// Reads and changes the MIG partitions of GPUs, in a worker.
namespace gpunode {

constexpr std::string_view kMigJob = "mig";

struct MigAccess {
  std::string root = "/";
  SessionRequest session;
};

// In NVML's order.
[[nodiscard]] Result<MigGpus> read_mig_gpus(const MigAccess& access);

// Returns the GPU as it is afterwards. It fails with EBUSY if something is in use, with ENOSPC if a place is
// taken, and with ETIMEDOUT if the result is not known.
[[nodiscard]] Result<MigGpu> edit_mig_gpu(const MigAccess& access, const std::string& address,
                                          const MigEdit& edit);

struct MigJobRequest {
  SessionRequest session;
  std::string address;  // "" for all
  MigEdit edit;
  GPUNODE_FIELDS(session, address, edit)
};

void serve_mig_job(const Host& host, const MigJobRequest& request);

}  // namespace gpunode
