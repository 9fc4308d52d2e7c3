#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtimes/container_list.h"
#include "runtimes/slurm_config.h"

// The programs that must run on a node before a scheduler can give out its GPUs.
namespace gpunode {

// `addon` is one that GPU pods can do without, such as a validator or an exporter.
// `passthrough` hands the GPUs to virtual machines.
enum class ComponentKind : uint8_t { device_plugin, dra_driver, driver, toolkit, addon, passthrough, slurmd };
constexpr auto names_of(ComponentKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"device plugin", "DRA driver", "driver pod", "toolkit pod", "add-on", "passthrough pod", "slurmd"});
}

enum class ComponentState : uint8_t {
  running,
  ended,       // it ran, or failed to start, and does not run now
  waiting,     // only an init container runs
  no_sandbox,  // the runtime has not created its pod
};
constexpr auto names_of(ComponentState /*tag*/) {
  return std::to_array<std::string_view>({"running", "ended", "waiting", "no-sandbox"});
}

struct Component {
  ComponentKind kind = ComponentKind::addon;
  ComponentState state = ComponentState::running;
  Owner owner;        // of a pod, with the container that ended or waits
  int64_t since = 0;  // when it was asked to start
  std::string log;    // a file or a directory; "" if it has none
  Strings causes;     // of slurmd: the likeliest findings for the message with which it exited
  GPUNODE_FIELDS(kind, state, owner, since, log, causes)
};

// What a pod is to the GPU stack, by its name; nothing for any other pod.
std::optional<ComponentKind> component_kind_of(std::string_view pod_name);

// `slurm` is empty on a node without Slurm.
std::vector<Component> find_components(const ContainerSources& sources,
                                       const std::vector<Container>& containers, const SlurmConfig& slurm);

}  // namespace gpunode
