#pragma once

#include <optional>
#include <string>

#include "host/host.h"

namespace gpunode {

// What a site has set for NVIDIA's runtime in its config.toml, which keeps applying.
struct ShimSettings {
  Strings runtimes = {"runc", "crun"};
  std::optional<std::string> driver_root;
  bool accepts_variable = true, accepts_mounts = false, checks_requirements = true;
  Strings cdi_folders;
  Strings annotation_prefixes = {"cdi.k8s.io/"};
  std::string problem;  // why the file could not be read; the rest are then defaults
};

ShimSettings read_shim_settings(const Host& host, const std::string& path);
// The first of `runtimes` that is installed and is no shim itself, or "".
std::string find_lower_runtime(const Host& host, const ShimSettings& settings, std::string_view search_path);

}  // namespace gpunode
