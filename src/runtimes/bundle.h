#pragma once

#include <string>

#include "runtimes/container.h"

namespace gpunode {

// Where an engine keeps one container's OCI configuration.
struct Bundle {
  std::string directory, id;
  std::string pid_file;       // without one, neither the process nor its handler is looked up
  std::string name, runtime;  // set if the container's monitor (conmon) has them
};

// The directories under which containerd keeps bundles, as NAMESPACE/ID.
Strings containerd_task_directories(const Strings& more_state_directories = {});
// The directories under which CRI-O and Podman keep them, as ID/userdata.
Strings storage_directories(const Host& host);
// The bundle that a conmon process watches.
std::optional<Bundle> bundle_of_conmon(const Host& host, int pid);
// Empty if `storage` has no such container.
std::optional<Bundle> bundle_in_storage(const Host& host, const std::string& storage, const std::string& id);

[[nodiscard]] Result<Container> read_bundle(const Host& host, const Bundle& bundle, int64_t boot_time);
// Adds what Docker keeps under `data_folder`: the name, the GPU request, and how the container ended. Returns
// true if the container is failing, and false if it runs or exited normally.
[[nodiscard]] Result<bool> add_docker_details(const Host& host, const std::string& data_folder,
                                              int64_t boot_time, Container& container);

}  // namespace gpunode
