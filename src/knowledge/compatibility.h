#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/text.h"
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

// How a GPU of a compute capability, such as "8.9", runs a build that has this code: "sm_86", "compute_90".
enum class GpuFit : uint8_t { none, through_ptx, native };
GpuFit fit_of(const Strings& gpu_code, const Version& capability);

// What a project's own x86-64 wheel was built with. Parts that the table does not know are empty.
struct PublishedBuild {
  std::string_view cuda, cudnn;
  Strings gpu_code;
};
// `cuda` may be unknown, for a project that publishes one build of each version.
PublishedBuild find_published_build(std::string_view framework, const Version& version, const Version& cuda);

// A build that can be installed today.
struct FrameworkInstall {
  Version cuda, oldest_gpu, newest_gpu;
  std::string_view pip, conda;  // their arguments
};
// The preferred one first.
std::vector<FrameworkInstall> framework_installs(std::string_view framework);

struct CudaComponent {
  std::string_view name, wheel, conda, symbols;
  bool is_in_toolkit = false, older_fails = false, older_may_fail = false;
};
// By the name of one of its libraries.
std::optional<CudaComponent> find_cuda_component(std::string_view soname);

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
