#pragma once

#include <string>
#include <vector>

#include "base/fact.h"
#include "base/tree.h"
#include "host/host.h"

namespace gpunode {

struct CdiSpec {
  std::string path, error;
  std::string kind, version;
  std::string newest_field, newest_field_version;  // the field that needs the latest spec version
  Strings devices, device_nodes;
  Strings libraries;  // file names
  Strings missing_paths;
  Strings wrong_majors;  // a sentence for each stale major number
  Strings hooks_without_env;
  bool folder_is_link = false;
  bool runs_gpunode = false;  // as a hook, so gpunode wrote it
  GPUNODE_FIELDS(path, error, kind, version, newest_field, newest_field_version, devices, device_nodes,
                 libraries, missing_paths, wrong_majors, hooks_without_env, folder_is_link, runs_gpunode)
};

// Reads NVIDIA's specs in `directories`, in /etc/cdi and /var/run/cdi, and where they are put by mistake.
std::vector<CdiSpec> read_cdi_specs(const Host& host, const Strings& directories, Gaps& gaps);

// Spells a path under /run as /var/run, which is the same directory.
std::string canonical_cdi_directory(std::string_view directory);
// /etc/cdi and /var/run/cdi for an empty list. A later directory wins over an earlier one.
Strings cdi_directories_or_default(const Strings& directories);

}  // namespace gpunode
