#pragma once

#include <string>
#include <vector>

#include "agent/health_book.h"
#include "agent/plugin_config.h"

// What the kubelet is offered. Every RPC is answered from this alone.
namespace gpunode {

constexpr std::string_view kGpuResource = "nvidia.com/gpu";

struct OfferedUnit {
  Unit unit;
  size_t card = 0;  // its place in PluginOffer::cards
  bool healthy = false;
};

struct Resource {
  std::string name;        // as pods ask for it
  std::string plain_name;  // before ".shared" was added
  int64_t replicas = 1;
  std::vector<OfferedUnit> units;

  // By a device id, which ends in "::N" for a replica.
  [[nodiscard]] const OfferedUnit* find(std::string_view id) const;
};

struct PluginOffer {
  PluginConfig config;  // with the list strategies that are in force
  std::vector<NodeGpu> cards;
  std::vector<Resource> resources;
  DevicePaths control_files;
  Strings extra_cdi_devices;
  bool breaks_single_strategy = false;
  Notices notices;  // where the configuration does not fit the GPUs
};

PluginOffer make_offer(const Survey& survey, const HealthBook& book, const PluginConfig& config);

}  // namespace gpunode
