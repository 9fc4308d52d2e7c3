#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/device_plugin/plugin_config.h"
#include "agent/gpu_health_state.h"
#include "agent/node_status/labels.h"
#include "daemon/lifecycle.h"

// The parts of the agent that work beside the scans: the DRA driver, the MIG manager and the like.
namespace gpunode {

// The node as the agent knows it now. It is valid only during AgentPart::follow().
struct AgentView {
  const NodeScan* scan;
  const GpuHealthState* health;
  const PluginConfig* config;
  const NodeLabels* labels;  // the Node's; null until they are known, and without an API server
  AgentMode mode;
  Strings held_back;  // by the other parts
};

struct PartStatus {
  Notices notices;    // for the log, the node's condition and events
  NodeLabels labels;  // to set on the Node
  // UUIDs of the GPUs and MIG instances that the device plugin and the other parts must not offer. A GPU's
  // UUID covers its instances.
  Strings held_back;
};

// What a part may use for as long as it lives. Neither function blocks, and any thread may call them.
struct PartContext {
  const Host* host;
  Lifecycle* lifecycle;
  std::string root, driver_root, hook_path, node_name;
  std::string pod_resources_socket;       // "" to find it
  std::optional<std::string> kubeconfig;  // "" for the pod's service account; none for no API server
  std::function<void()> ask_for_scan;
  std::function<void()> ask_to_follow;  // its status has changed
};

class AgentPart {
 public:
  AgentPart() = default;
  AgentPart(const AgentPart&) = delete;
  AgentPart(AgentPart&&) = delete;
  AgentPart& operator=(const AgentPart&) = delete;
  AgentPart& operator=(AgentPart&&) = delete;
  virtual ~AgentPart() = default;

  // Called after the first scan, and then whenever the view or a part's status may have changed. It must not
  // block: a part copies what it needs, and does its work in a thread of its own.
  virtual PartStatus follow(const AgentView& view) = 0;
};

}  // namespace gpunode
