#pragma once

#include <optional>
#include <string>

#include "host/host.h"

namespace gpunode {

// The settings in the config.toml of NVIDIA's runtime, which the shim obeys too.
struct ShimSettings {
  Strings runtimes = {"runc", "crun"};
  std::optional<std::string> driver_root;
  bool accepts_variable = true, accepts_mounts = false, checks_requirements = true;
  // As the toolkit before 1.18, and its prestart hook: inject only the capabilities that are asked for, and
  // check NVIDIA_REQUIRE_*.
  bool is_legacy = false;
  Strings swarm_variables;  // in which Docker Swarm names a task's GPUs
  Strings cdi_directories;
  Strings annotation_prefixes = {"cdi.k8s.io/"};
  std::string problem;  // why the file could not be read; the other fields then have their defaults
};

// Where NVIDIA's runtime would look for its config.toml.
std::string shim_settings_path();
ShimSettings read_shim_settings(const Host& host, const std::string& path);
// The first of `runtimes` that is installed and is not itself a shim, or "".
std::string find_lower_runtime(const Host& host, const ShimSettings& settings, std::string_view search_path);

}  // namespace gpunode
