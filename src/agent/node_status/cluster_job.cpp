#include "agent/node_status/cluster_job.h"

#include <algorithm>
#include <ctime>

#include "base/codec.h"
#include "base/format.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

constexpr std::string_view kConditionType = "GPUProblem";

// Returns null if nothing differs.
Tree label_changes(const Tree& present, const NodeLabels& wanted) {
  Tree changes;
  if (wanted.empty()) return changes;
  for (const auto& [key, value] : wanted) {
    if (!present[key].is_text() || present[key].text() != value) changes.append(key, value);
  }
  for (const auto& [key, value] : present.members()) {
    if (is_removable_label(key) && !wanted.contains(key)) changes.append(key, {});
  }
  if (!changes.is_null()) changes.append(std::string(kTimestampLabel), std::to_string(std::time(nullptr)));
  return changes;
}

const Tree* find_condition(const Tree& node) {
  const Tree::List& conditions = node["status"]["conditions"].items();
  const auto found =
      std::ranges::find_if(conditions, [](const Tree& one) { return one["type"].text() == kConditionType; });
  return found != conditions.end() ? &*found : nullptr;
}

// Returns null if nothing differs.
Tree condition_change(const Tree* present, const Condition& wanted) {
  Condition old;
  if (present != nullptr && decode(*present, old) && old == wanted) return {};
  Tree condition = encode(wanted);
  const std::string now = format_rfc3339(std::time(nullptr));
  condition.append("type", kConditionType);
  condition.append("lastHeartbeatTime", now);
  if (old.status != wanted.status) condition.append("lastTransitionTime", now);
  return Tree::object({{"status", Tree::object({{"conditions", Tree::List(1, condition)}})}});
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

void send_events(ApiClient& api, const ClusterRequest& request, ClusterOutcome& outcome) {
  for (const ClusterEvent& event : request.events) {
    const std::string space = event.pod ? event.pod->pod_namespace : "default";
    // A pod's namespace comes from files on the node, so validate it before it goes into a URL.
    const Result<Tree> made = is_object_name(space)
                                  ? api.create(fmt::format("/api/v1/namespaces/{}/events", space),
                                               event_object(event, request.node_name))
                                  : Tree();
    const bool is_refused = !made && made.error().code != EEXIST && !made.error().is_absence();
    if (is_refused && outcome.problems.size() < 3) add_once(outcome.problems, made.error().message);
    if (is_refused && made.error().code == EIO) return;  // may be temporary, so keep the event for a retry
    outcome.finished_events.push_back(event.suffix);
  }
}

void update_cluster(ApiClient& api, const ClusterRequest& request, ClusterOutcome& outcome) {
  const std::string path = "/api/v1/nodes/" + request.node_name;
  const Result<Tree> node = api.get(path);
  if (!node) return outcome.problems.push_back(node.error().message);
  const Tree& labels = (*node)["metadata"]["labels"];
  const Tree* condition = find_condition(*node);
  if (request.status.has_no_gpu && labels[kCountLabel].is_null() && condition == nullptr) return;
  const auto patch = [&](const std::string& target, const Tree& changes) {
    if (const Result<Tree> patched = api.patch(target, changes); !patched)
      outcome.problems.push_back(patched.error().message);
  };
  if (const Tree change = condition_change(condition, request.status.condition); !change.is_null())
    patch(path + "/status", change);
  if (const Tree changes = label_changes(labels, request.status.labels); !changes.is_null())
    patch(path, Tree::object({{"metadata", Tree::object({{"labels", changes}})}}));
  send_events(api, request, outcome);
}

}  // namespace

ClusterOutcome run_cluster_job(const ClusterRequest& request, const Deadline& deadline) {
  const Result<ClusterOutcome> outcome =
      call_worker<ClusterOutcome>({.job = kClusterJob, .deadline = deadline}, request);
  if (outcome) return *outcome;
  return {.problems = {outcome.error().code == ETIMEDOUT
                           ? "the API server did not answer in time"
                           : "the API server was not asked: " + outcome.error().message}};
}

void serve_cluster_job(const ClusterRequest& request) {
  ClusterOutcome outcome;
  const Result<ApiAccess> access = read_api_access(request.kubeconfig);
  if (access) {
    ApiClient api(*access);
    update_cluster(api, request, outcome);
  } else {
    outcome.problems.push_back(access.error().message);
  }
  send_reply(outcome);
}

}  // namespace gpunode
