// libnccl.so.2: an all-reduce of floats among the simulated libcuda's devices, from one thread. Those of
// several processes are in nccl_ranks.cpp.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <span>

#include "checks/cuda_api.h"
#include "cuda_device.h"
#include "nccl_ranks.h"

// A C interface with opaque handles.
// NOLINTBEGIN(*named-parameter, *parameter-name, *no-malloc, *bitwise-pointer-cast)
using namespace gpunode::nccl;
namespace cuda = gpunode::cuda;

namespace {

struct Rank {
  sim::Device* device = nullptr;  // null until it has joined the group's all-reduce
  const float* summands = nullptr;
  float* sums = nullptr;
  size_t count = 0;
};

struct Clique {
  std::array<Rank, 16> ranks;
  size_t size = 0;
};
constinit Clique clique;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

bool is_set(const char* variable, const char* value) {
  const char* found = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return found != nullptr && std::strcmp(found, value) == 0;
}

// As a ring: each rank sends 2(n-1)/n of the message, at the pace of the slowest link.
void reduce(std::span<Rank> ranks) {
  const size_t count = ranks.front().count;
  for (size_t at = 0; at < count; ++at) {
    float sum = 0;
    for (const Rank& rank : ranks) sum += rank.summands[at];
    for (const Rank& rank : ranks) rank.sums[at] = sum;
  }
  double speed = ranks.front().device->properties().memory_speed;
  for (const Rank& rank : ranks) {
    const sim::Device::Properties& own = rank.device->properties();
    speed = std::min(
        speed, own.has_peer_access && !is_set("NCCL_P2P_DISABLE", "1") ? own.peer_speed : own.host_speed / 2);
  }
  const auto size = static_cast<double>(ranks.size());
  const double bytes =
      static_cast<double>(count * sizeof(float)) * 2 * (size - 1) / size + sim::kLatencyInBytes;
  for (Rank& rank : ranks) {
    rank.device->finish("all-reduce", rank.sums, bytes, speed);
    rank = {};
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
#define GPUNODE_DECLARE(symbol, returned, ...) returned symbol(__VA_ARGS__);
GPUNODE_NCCL_FUNCTIONS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE

Status ncclCommInitAll(Communicator* communicators, int count, const int*) {
  if (count < 1 || static_cast<size_t>(count) > clique.ranks.size()) return kInvalidArgument;
  // The real NCCL listens on the first interface that it finds, so require that gpunode has restricted it.
  if (!is_set("NCCL_SOCKET_IFNAME", "lo") && !is_set("NCCL_SHM_DISABLE", "1")) return kSystemError;
  clique.size = static_cast<size_t>(count);
  for (size_t at = 0; at < clique.size; ++at)
    communicators[at] = std::bit_cast<Communicator>(&clique.ranks[at]);
  return kSuccess;
}
Status ncclGetUniqueId(UniqueId* id) { return sim::make_unique_id(*id); }
Status ncclCommInitRank(Communicator* communicator, int count, UniqueId id, int rank) {
  *communicator = std::bit_cast<Communicator>(&clique);
  return sim::join_ranks(count, id, rank);
}
Status ncclCommDestroy(Communicator) { return kSuccess; }
Status ncclGroupStart() { return kSuccess; }

Status ncclAllReduce(const void* summands, void* sums, size_t count, unsigned type, unsigned operation,
                     Communicator communicator, cuda::Stream stream) {
  auto* device = std::bit_cast<sim::Device*>(stream);
  if (type != kFloat || operation != kSum) return kInvalidArgument;
  if (!device->owns(summands, count * sizeof(float)) || !device->owns(sums, count * sizeof(float)))
    return kCudaError;
  if (sim::has_joined_ranks())
    return sim::reduce_with_ranks(static_cast<const float*>(summands), static_cast<float*>(sums), count,
                                  *device);
  *std::bit_cast<Rank*>(communicator) = {device, static_cast<const float*>(summands),
                                         static_cast<float*>(sums), count};
  return kSuccess;
}

Status ncclGroupEnd() {
  const std::span ranks(clique.ranks.data(), clique.size);
  const auto has_joined = [&](const Rank& rank) {
    return rank.device != nullptr && rank.count == ranks.front().count;
  };
  if (ranks.empty() || !std::ranges::all_of(ranks, has_joined)) return kInvalidUsage;
  reduce(ranks);
  return kSuccess;
}

const char* ncclGetErrorString(Status status) { return status == kSuccess ? "no error" : "simulated error"; }
const char* ncclGetLastError(Communicator) { return sim::last_ranks_error(); }
}
#pragma GCC visibility pop
// NOLINTEND(*named-parameter, *parameter-name, *no-malloc, *bitwise-pointer-cast)
