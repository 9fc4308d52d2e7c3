#pragma once

#include "base/fields.h"

// What a finding means for the fitness of a node. data/README.md describes each value.
namespace gpunode {

// What is harmed, the widest first.
enum class Impact : uint8_t { node, gpu, network, workload };
constexpr auto names_of(Impact /*tag*/) {
  return std::to_array<std::string_view>({"node", "gpu", "network", "workload"});
}

// Which use of the node is stopped.
enum class Stops : uint8_t { gpus, containers, device_plugin, slurm_registration, slurm_jobs };
constexpr auto names_of(Stops /*tag*/) {
  return std::to_array<std::string_view>(
      {"gpus", "containers", "device-plugin", "slurm-registration", "slurm-jobs"});
}

// The least disruptive first. `person` is any cure that takes a judgement, an installation or new hardware.
enum class Cure : uint8_t {
  none,
  create_device_nodes,
  write_cdi_spec,
  configure_runtime,
  load_module,
  partition,
  restart_service,
  restart_runtime,
  test,
  reset,
  reboot,
  person
};
constexpr auto names_of(Cure /*tag*/) {
  return std::to_array<std::string_view>({"none", "create-device-nodes", "write-cdi-spec",
                                          "configure-runtime", "load-module", "partition", "restart-service",
                                          "restart-runtime", "test", "reset", "reboot", "person"});
}

// What shows that a fault is over.
enum class ClearsBy : uint8_t {
  scan,        // a scan that no longer finds it
  cuda_start,  // such a scan, in which CUDA started
  test,        // a reboot or passing tests, since its evidence can disappear while the fault stays
};
constexpr auto names_of(ClearsBy /*tag*/) {
  return std::to_array<std::string_view>({"scan", "cuda-start", "test"});
}

struct Effect {
  Impact impact = Impact::node;
  Stops stops = Stops::gpus;
  Cure cure = Cure::none;
  ClearsBy clears_by = ClearsBy::scan;
  bool is_silence = false;  // its evidence is that the driver did not answer, which may be mere slowness
  GPUNODE_FIELDS(impact, stops, cure, clears_by, is_silence)
};

}  // namespace gpunode
