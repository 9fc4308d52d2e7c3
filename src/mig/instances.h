#pragma once

#include <string>

#include "driver/mig_job.h"
#include "remedy/executor.h"

// Single instances, as a claim needs them. Each is made by the executor, and may be repeated. A GPU is named
// by its PCI address, and must be in MIG mode. The errors are those of edit_mig_gpu().
namespace gpunode {

// A GPU instance with one device that fills it, and their device nodes.
[[nodiscard]] Result<GpuInstance> create_mig_instance(const Host& host, const MigAccess& access,
                                                      const std::string& address, const MigPlace& place);
[[nodiscard]] Result<void> destroy_mig_instance(const Host& host, const MigAccess& access,
                                                const std::string& address, const MigPlace& place);

// One step: either a change of mode, or changes of instances. Returns the GPU as it is afterwards.
[[nodiscard]] Result<MigGpu> edit_by_executor(Executor& executor, const MigAccess& access,
                                              const std::string& address, const MigEdit& edit);

// The driver does not create the files in /dev/nvidia-caps for a new instance.
[[nodiscard]] Result<void> create_capability_nodes(const std::string& root);

}  // namespace gpunode
