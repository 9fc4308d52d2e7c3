#pragma once

#include <optional>
#include <string>

#include "agent/assignment.h"
#include "agent/mig/mig_settings.h"
#include "metrics/settings.h"
#include "snapshot/collect.h"

namespace gpunode {

struct AgentSettings {
  std::string root, driver_root, node_name, hook_path;
  std::string pod_resources_socket;  // "" to find it
  std::optional<Seconds> timeout;
  std::optional<Policy> policy;
  Milliseconds scan_interval{300'000};
  Seconds max_silence = kSilenceToActOn;
  AssignmentRules rules;
  MigManagerSettings mig;
  std::optional<std::string> kubeconfig;       // "" for the pod's service account; none for no API server
  bool watch_only = false;                     // whatever the labels say
  bool may_reset = false, may_reboot = false;  // once the controller grants it
  Strings repair_flags;                        // for `gpunode repair`
  std::optional<Seconds> tenant_interval;      // none: tenants get no answer
  bool makes_mig_on_demand = false;            // for claims

  [[nodiscard]] bool needs_labels() const { return kubeconfig && (rules.follows_labels() || mig.is_on); }
};

}  // namespace gpunode
