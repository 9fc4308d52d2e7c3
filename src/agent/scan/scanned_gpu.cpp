#include "agent/scan/scanned_gpu.h"

#include <algorithm>

namespace gpunode {

int64_t nvlinks_between(const std::vector<ScannedGpu>& gpus, const ScannedGpu& one, const ScannedGpu& other) {
  // A link whose peer is not a GPU goes to an NVSwitch, which reaches all GPUs.
  const auto to_switches = [&](const ScannedGpu& gpu) {
    return gpu.nvlinks - std::ranges::count_if(gpu.nvlink_peers, [&](const std::string& peer) {
             return std::ranges::count(gpus, peer, &ScannedGpu::address) > 0;
           });
  };
  return std::ranges::count(one.nvlink_peers, other.address) + std::min(to_switches(one), to_switches(other));
}

}  // namespace gpunode
