#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/process.h"
#include "host/rdma.h"

// The Snapshot's facts about the network between nodes.
namespace gpunode {

// What NCCL would find in one environment: a job's, or the node's own.
struct JobNetwork {
  Environment settings;  // NCCL's variables that choose a network, with those of its files
  Environment files;     // for each setting that a file gives, that file
  std::optional<bool> spans_nodes;
  bool has_own_network = false;  // a network namespace, with addresses and GIDs that the node's does not show
  Strings verbs_devices, denied_verbs_devices;  // "uverbs0"; its cgroup forbids the denied ones
  Strings missing_libraries;                    // of RDMA's, those that the loader would not find
  std::optional<Strings> interfaces;            // those that have an address
  bool has_imex_channel = false;
  std::optional<bool> imex_runs;
  GPUNODE_FIELDS(settings, files, spans_nodes, has_own_network, verbs_devices, denied_verbs_devices,
                 missing_libraries, interfaces, has_imex_channel, imex_runs)

  [[nodiscard]] std::string setting(const std::string& name) const { return value_or_empty(settings, name); }
};

struct Network {
  RdmaAdapters adapters;
  bool has_peermem = false;
  bool is_namespaced = false;  // an adapter that a pod has taken is not shown to the node
  Strings were_up;             // the keys of the ports that had a link earlier in this boot
  JobNetwork own;              // for a program that runs on the node itself
  GPUNODE_FIELDS(adapters, has_peermem, is_namespaced, were_up, own)
};

struct CounterReading {
  int64_t since_boot = 0;  // when these values were last seen
  PortCounters counters;
  GPUNODE_FIELDS(since_boot, counters)
};

// What this boot has shown of one port in use.
struct PortHistory {
  std::string key, name;
  bool is_compute = false;
  unsigned best_gbps = 0;
  std::vector<CounterReading> readings;  // of the last hour, the oldest first
  GPUNODE_FIELDS(key, name, is_compute, best_gbps, readings)
};

}  // namespace gpunode
