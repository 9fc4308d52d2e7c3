#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/fact.h"
#include "runtimes/services.h"

namespace gpunode {

// What slurm.conf and gres.conf declare about this node's GPUs.
struct SlurmConfig {
  std::string slurm_conf, gres_conf;
  std::optional<int64_t> configured_gpus;  // Gres= in slurm.conf
  Strings gpu_files, missing_files;        // File= in gres.conf
  bool detects_with_nvml = false, detects = false;
  std::optional<bool> has_nvml_plugin;
  std::string gres_refusal;  // why slurmd would exit over gres.conf
  GPUNODE_FIELDS(slurm_conf, gres_conf, configured_gpus, gpu_files, missing_files, detects_with_nvml, detects,
                 has_nvml_plugin, gres_refusal)
};

[[nodiscard]] Result<SlurmConfig> read_slurm_config(const Host& host, const Services& services,
                                                    const std::string& hostname);
// "gpu[01-02],login" is gpu01, gpu02 and login. Stops at 65,536 names.
Strings expand_host_list(std::string_view list);

}  // namespace gpunode
