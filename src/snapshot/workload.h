#pragma once

#include <optional>
#include <string>
#include <vector>

#include "python/environment.h"
#include "snapshot/container_view.h"

namespace gpunode {

// A library that is mounted from the node, and needs a newer glibc than the image's.
struct GlibcNeed {
  std::string path, version;
  GPUNODE_FIELDS(path, version)
};

// The environment of one program that the user asked about: a target, the shell that ran gpunode, or
// --python.
struct Workload {
  std::optional<int> pid;  // that of its container's view; none outside a target
  bool is_named = false;   // by a flag, as opposed to being the caller's
  bool is_active = false;  // a virtual or conda environment is activated
  bool holds_gpu = false;
  bool has_library_path = false;
  std::optional<std::string> visible_devices;  // CUDA_VISIBLE_DEVICES
  Fact<LibraryPick> cuda = Fact<LibraryPick>::absent();
  Fact<PythonEnvironment> python = Fact<PythonEnvironment>::absent();
  std::string image_glibc;
  std::vector<GlibcNeed> too_new_for_glibc;
  std::optional<JobNetwork> network;  // the caller's; a target's is in its view
  Strings problems;                   // what could not be read
  GPUNODE_FIELDS(pid, is_named, is_active, holds_gpu, has_library_path, visible_devices, cuda, python,
                 image_glibc, too_new_for_glibc, network, problems)
};

// Which workloads to look at, beside the target's. Only doctor and snapshot ask for any.
struct WorkloadQuestion {
  std::string python;                 // --python
  std::optional<Environment> caller;  // its variables, if it runs under the root that is examined
  std::string working_directory = "/";
  GPUNODE_FIELDS(python, caller, working_directory)
};

}  // namespace gpunode
