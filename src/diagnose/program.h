#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/findings.h"
#include "diagnose/node.h"

// What the rules about workloads share.
namespace gpunode {

// A container, a process, the caller's shell, or a Python that --python names.
struct GpuProgram {
  std::string subject, label;
  const ExaminedContainer* examined = nullptr;  // none for the caller and for --python
  const Workload* workload = nullptr;           // none unless the user asked about it
  std::vector<const Gpu*> gpus;                 // its own if they can be identified, else all

  [[nodiscard]] bool is_in_image() const {
    return examined != nullptr && (examined->view->own_root || examined->is_self);
  }
  [[nodiscard]] bool holds_gpu() const { return examined != nullptr && examined->view->holds_gpu; }
};

// "/a/libx.so.1 → /a/libx.so.1.2, through LD_LIBRARY_PATH"
std::string how_found(const LoadedLibrary& library);
FixStep take_off_the_path(const LoadedLibrary& library);
// The last major version of CUDA that has code for this GPU; none while it is supported.
std::optional<int64_t> last_cuda_for(const Node& node, const Gpu& gpu);

void check_visible_devices(const Node& node, const GpuProgram& program, Findings& out);
void check_job_network(const Node& node, const GpuProgram& program, Findings& out);
// `program` has a workload.
void check_python(const Node& node, const GpuProgram& program, Findings& out);

}  // namespace gpunode
