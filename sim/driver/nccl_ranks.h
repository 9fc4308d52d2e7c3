#pragma once

#include "checks/cuda_api.h"
#include "cuda_device.h"

// A communicator between processes, of which each has one rank. They talk to rank 0 over loopback.
namespace sim {

// Models latency: every message takes as long as if it had this many more bytes.
constexpr double kLatencyInBytes = 65536;

gpunode::nccl::Status make_unique_id(gpunode::nccl::UniqueId& id);
// Like the real one, it waits for a missing rank for ever.
gpunode::nccl::Status join_ranks(int count, const gpunode::nccl::UniqueId& id, int rank);
bool has_joined_ranks();
gpunode::nccl::Status reduce_with_ranks(const float* summands, float* sums, size_t count, Device& device);
const char* last_ranks_error();

}  // namespace sim
