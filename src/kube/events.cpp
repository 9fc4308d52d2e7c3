#include "kube/events.h"

#include <cctype>

#include "base/format.h"

namespace gpunode {

std::string events_path(const ClusterEvent& event) {
  return fmt::format("/api/v1/namespaces/{}/events", event.pod ? event.pod->pod_namespace : "default");
}

Tree event_object(const ClusterEvent& event, const std::string& node_name) {
  constexpr size_t kLongestStem = 200;
  const std::string& subject = event.pod ? event.pod->name : node_name;
  // As in the kubelet's own events, a node's UID is its name.
  Tree involved = Tree::object({{"apiVersion", "v1"},
                                {"kind", event.pod ? "Pod" : "Node"},
                                {"name", subject},
                                {"uid", event.pod ? event.pod->uid : node_name}});
  if (event.pod) involved.append("namespace", event.pod->pod_namespace);
  const std::string stem = subject.substr(0, kLongestStem);
  return Tree::object(
      {{"apiVersion", "v1"},
       {"kind", "Event"},
       {"metadata", Tree::object({{"name", fmt::format("{}.{}", trim(stem, ".-"), event.suffix)}})},
       {"involvedObject", involved},
       {"type", event.is_warning ? "Warning" : "Normal"},
       {"reason", event.reason},
       {"message", event.message},
       {"source", Tree::object({{"component", "gpunode"}, {"host", node_name}})},
       {"firstTimestamp", format_rfc3339(event.time)},
       {"lastTimestamp", format_rfc3339(event.time)},
       {"count", 1}});
}

std::string event_reason_of(std::string_view id) {
  std::string reason;
  for (const std::string_view word : words(id, "-"))
    reason.append(1, static_cast<char>(std::toupper(word.front()))).append(word.substr(1));
  return reason;
}

}  // namespace gpunode
