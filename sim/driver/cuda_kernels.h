#pragma once

#include "cuda_device.h"

namespace sim {

// One of the kernels in kernels/, compiled for the CPU.
struct Kernel {
  const char* name;
  // Returns false if the job refers to memory that the device does not own.
  bool (*run)(Device& device, const char* name, unsigned blocks, const void* job);
};

const Kernel* find_kernel(const char* name);

}  // namespace sim
