#pragma once

#include "cuda_device.h"

namespace sim {

// One of the kernels in kernels/, compiled for the CPU.
struct Kernel {
  const char* name;
  // False if the job names memory that is not the device's.
  bool (*run)(Device& device, const char* name, unsigned blocks, const void* job);
};

const Kernel* find_kernel(const char* name);

}  // namespace sim
