#pragma once

#include <optional>
#include <string>

#include "base/fields.h"
#include "base/tree.h"

namespace gpunode {

struct AffectedPod {
  std::string pod_namespace, name, uid;
  bool operator==(const AffectedPod&) const = default;
  GPUNODE_FIELDS(pod_namespace, name, uid)

  [[nodiscard]] std::string label() const { return pod_namespace + "/" + name; }
};

struct ClusterEvent {
  std::string suffix;  // ends the Event's name, so that sending it twice creates it only once
  std::string reason, message;
  bool is_warning = true;
  int64_t time = 0;
  std::optional<AffectedPod> pod;  // if empty, the event is about the node
  GPUNODE_FIELDS(suffix, reason, message, is_warning, time, pod)
};

// Where the Event is created.
std::string events_path(const ClusterEvent& event);
Tree event_object(const ClusterEvent& event, const std::string& node_name);
// "gpu-fell-off-bus" becomes "GpuFellOffBus".
std::string event_reason_of(std::string_view id);

}  // namespace gpunode
