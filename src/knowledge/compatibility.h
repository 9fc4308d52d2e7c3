#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/version.h"

// Which GPUs, drivers, CUDA versions and engines go together. The tables in data/ describe their columns.
namespace gpunode {

struct GpuGeneration {
  std::string_view name;
  bool needs_open = false, needs_proprietary = false;
  int64_t first_branch = 0;
  std::optional<int64_t> last_branch, last_cuda;
};
std::optional<GpuGeneration> find_generation(unsigned pci_device_id);

// "" for a CUDA newer than the table.
std::string_view oldest_driver_for(int64_t cuda_major);
// The newest major version of CUDA that the table knows this driver to run; 0 for none.
int64_t newest_cuda_for(const Version& driver);

// The first release of the engine that reads this version of CDI; "" if that is not known.
std::string_view first_release_with_cdi(std::string_view engine, const Version& cdi);

struct Combination {
  Version driver_from, driver_to;
  std::string_view module;  // "open", or "gsp" for the proprietary module with GSP firmware on
  std::string_view gpu;
  Version toolkit_from, toolkit_to;
  std::string_view with, symptom, remedy, source;
};
std::vector<Combination> bad_combinations();

}  // namespace gpunode
