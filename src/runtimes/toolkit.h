#pragma once

#include <string>
#include <vector>

#include "runtimes/engine.h"

namespace gpunode {

// The NVIDIA Container Toolkit: what the nvidia handler and `docker run --gpus` run.
struct Toolkit {
  bool installed = false;
  std::string version;
  std::string config_path;  // "" if it has no file
  std::string config_error, unreadable;
  std::string root = "/", mode = "auto";
  bool root_has_driver = true;
  bool no_cgroups = false, user_config_has_no_cgroups = false;
  bool accepts_variable = true, accepts_mounts = false;  // the two ways to name a container's GPUs
  std::string ldconfig, ldconfig_instead;
  bool ldconfig_missing = false;
  Strings cdi_folders;
  GPUNODE_FIELDS(installed, version, config_path, config_error, unreadable, root, mode, root_has_driver,
                 no_cgroups, user_config_has_no_cgroups, accepts_variable, accepts_mounts, ldconfig,
                 ldconfig_instead, ldconfig_missing, cdi_folders)
};

// Leaves `root_has_driver` to the caller.
Toolkit read_toolkit(const Host& host, const std::vector<Engine>& engines, const Packages& packages);

}  // namespace gpunode
