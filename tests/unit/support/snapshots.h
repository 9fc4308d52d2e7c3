#pragma once

#include <string>

#include "base/format.h"
#include "snapshot/snapshot.h"

namespace gpunode {

inline std::string gpu_address(unsigned index) { return fmt::format("0000:{:02x}:00.0", index + 1); }

// The least that the rules take for a node whose GPUs work.
inline Snapshot working_node(unsigned gpus) {
  Snapshot node{.kernel_log = KernelLog(),
                .module = KernelModule{.loaded = true},
                .driver = {.not_asked = "", .count = gpus, .cuda_status = 0U}};
  PciBus bus;
  for (unsigned index = 0; index < gpus; ++index) {
    bus.gpus.push_back({.address = gpu_address(index), .driver = "nvidia"});
    node.driver.gpus.push_back({.index = index, .address = gpu_address(index)});
  }
  node.pci = bus;
  return node;
}

inline KernelEvent xid_at(int64_t second, unsigned gpu, int code, std::string text = "") {
  return {
      .gpu = gpu_address(gpu), .code = code, .text = std::move(text), .line = second, .since_boot = second};
}

}  // namespace gpunode
