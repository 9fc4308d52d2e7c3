#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "host/device_nodes.h"
#include "host/loader.h"
#include "snapshot/network.h"

namespace gpunode {

// A file of the driver inside a container.
struct DriverCopy {
  std::string path, version;
  bool mounted = false;  // from the node, as opposed to part of the image
  GPUNODE_FIELDS(path, version, mounted)
};

// The library that a process has loaded, or would load, for one soname.
struct LibraryPick {
  LoadedLibrary library;
  std::string version;
  bool mounted = false, stub = false, compat = false;
  GPUNODE_FIELDS(library, version, mounted, stub, compat)
};

// What a running process sees of the GPU. Everything is read as data; nothing of the container's is run.
struct ContainerView {
  Process process;
  bool own_root = false;  // false for a plain process of the node
  bool holds_gpu = false;
  Fact<LibraryPick> cuda, nvml;
  std::vector<DriverCopy> copies;  // whether or not the loader would find them; without stubs and compat
  std::string compat_version;      // of /usr/local/cuda/compat
  std::string cuda_runtime;        // "12.2"
  bool needs_video = false;
  DeviceNodes nodes;
  Fact<Strings> denied_nodes;
  std::string selinux_label, device_label;
  std::optional<uint64_t> shm_bytes, memlock_bytes;
  bool has_rdma = false;
  std::optional<JobNetwork> network;  // of a target, and of a job that shows signs of using the network
  GPUNODE_FIELDS(process, own_root, holds_gpu, cuda, nvml, copies, compat_version, cuda_runtime, needs_video,
                 nodes, denied_nodes, selinux_label, device_label, shm_bytes, memlock_bytes, has_rdma,
                 network)

  // A copy whose file name starts with `name`; a mounted one if there is any.
  [[nodiscard]] const DriverCopy* find_copy(std::string_view name) const;
};

// `mapped` has the files of a running process, which outweigh the model of the loader.
[[nodiscard]] Result<LibraryPick> pick_driver_library(const Host& root, const Loader& loader,
                                                      std::string_view soname, const Strings& mapped);

// `pid` and its descendants, the nearest first. A search among them is a guess, so it ends at a thousand.
std::vector<int> process_family(const Host& host, int pid);
// Returns the descendant of `pid` that has a GPU open, or else `pid`. An entry point is often only a script.
int find_gpu_process(const Host& host, int pid);
// Also updates `environment` with the process's own variables.
[[nodiscard]] Result<ContainerView> view_process(const Host& host, int pid, Environment& environment,
                                                 bool is_named = false);

}  // namespace gpunode
