#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/process.h"
#include "runtimes/owner.h"

namespace gpunode {

// How the device plugin passed its GPUs on. With `direct`, the plugin mounts the driver itself.
enum class Delivery : uint8_t { unknown, variable, mounts, cdi, direct };
constexpr auto names_of(Delivery /*tag*/) {
  return std::to_array<std::string_view>({"", "variable", "mounts", "cdi", "direct"});
}

// A container as its engine describes it, whether or not it runs.
struct Container {
  Owner owner;
  bool is_sandbox = false;
  std::optional<int> pid;  // while it runs
  std::optional<int64_t> started, sandbox_started;
  std::optional<int64_t> created;  // Docker only; its containers outlive their processes
  // The OCI runtime of the container or its sandbox; "" is the engine's stock runtime.
  std::optional<std::string> handler;
  std::string source;  // the file that this was read from

  bool wants_gpu = false;
  Strings allocated;  // device ids, from the kubelet or the engine
  Delivery delivery = Delivery::unknown;
  Strings cdi_devices;
  Strings claims;  // the DRA claims that it uses, or that its pod holds and no container is seen to use
  Environment environment;  // only what keep_allowed() keeps
  bool privileged = false, rootless = false;
  bool devices_in_spec = false, has_legacy_hook = false, mounts_host_run = false;
  std::optional<bool> has_rdma_devices;  // where its engine records that of a container that does not run
  std::string compose_service;
  bool injection_failed = false;  // its start error comes from NVIDIA's hook or from CDI

  // Never stored: errors and logs can hold secrets.
  std::string start_error;
  Strings log_files;  // the newest first
  bool just_restarted = false;
  Strings granted_gpu_nodes;  // in its specification, and not only because it is privileged
  GPUNODE_FIELDS(owner, pid, started, sandbox_started, created, handler, source, wants_gpu, allocated,
                 delivery, cdi_devices, claims, environment, privileged, rootless, devices_in_spec,
                 has_legacy_hook, mounts_host_run, has_rdma_devices, compose_service, injection_failed)

  [[nodiscard]] std::string variable(const std::string& name) const {
    return value_or_empty(environment, name);
  }
  // When the container's runtime was chosen. Restarts do not change the runtime.
  [[nodiscard]] std::optional<int64_t> handler_chosen() const;
  // NVIDIA_VISIBLE_DEVICES as a list; empty when it is unset, "void" or "none".
  [[nodiscard]] Strings visible_devices() const;
};

// Keeps only the variables that affect GPUs. No other variable leaves the node.
Environment keep_allowed(const Environment& environment);

}  // namespace gpunode
