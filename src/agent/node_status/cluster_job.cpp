#include "agent/node_status/cluster_job.h"

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "base/codec.h"
#include "base/format.h"
#include "host/log_time.h"
#include "kube/api_client.h"
#include "repair/cluster_protocol.h"

namespace gpunode {
namespace {

// As for the kubelet's own conditions. A heartbeat that is much older shows that the agent is down.
constexpr int64_t kHeartbeatSeconds = 300;

// Returns null if nothing differs.
Tree label_changes(const Tree& present, const NodeStatus& wanted) {
  Tree changes;
  const auto set_all = [&](const NodeLabels& labels) {
    for (const auto& [key, value] : labels) {
      if (!present[key].is_text() || present[key].text() != value) changes.append(key, value);
    }
  };
  set_all(wanted.labels);
  for (const auto& [key, value] : present.members()) {
    if (!wanted.labels.empty() && is_removable_label(key) && !wanted.labels.contains(key))
      changes.append(key, {});
  }
  if (!changes.is_null()) changes.append(std::string(kTimestampLabel), std::to_string(std::time(nullptr)));
  set_all(wanted.state_labels);
  return changes;
}

// Returns null if nothing differs.
Tree metadata_changes(const Tree& present, const NodeStatus& wanted) {
  Tree changes;
  if (const Tree labels = label_changes(present["labels"], wanted); !labels.is_null())
    changes.append("labels", labels);
  const Tree& report = present["annotations"][kReportAnnotation];
  const bool is_read =
      wanted.needs_repair || report.is_text() || present["labels"][kRepairingLabel].is_text();
  if (is_read && !wanted.repair_report.empty() && report.text() != wanted.repair_report)
    changes.append("annotations", Tree::object({{kReportAnnotation, wanted.repair_report}}));
  return changes;
}

// Returns null if nothing differs, and the heartbeat is recent.
Tree condition_change(const Tree& present, const Condition& wanted) {
  Condition old;
  const int64_t age =
      std::time(nullptr) - parse_log_time(present["lastHeartbeatTime"].text(), 0, 0).value_or(0);
  if (decode(present, old) && old == wanted && std::abs(age) < kHeartbeatSeconds) return {};
  Tree condition = encode(wanted);
  const std::string now = format_rfc3339(std::time(nullptr));
  condition.append("type", kConditionType);
  condition.append("lastHeartbeatTime", now);
  if (old.status != wanted.status) condition.append("lastTransitionTime", now);
  return Tree::object({{"status", Tree::object({{"conditions", Tree::List(1, condition)}})}});
}

void send_events(ApiClient& api, const ClusterRequest& request, ClusterOutcome& outcome) {
  for (const ClusterEvent& event : request.events) {
    // A pod's namespace comes from files on the node, so validate it before it goes into a URL.
    const Result<Tree> made = !event.pod || is_object_name(event.pod->pod_namespace)
                                  ? api.create(events_path(event), event_object(event, request.node_name))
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
  const Tree& condition = find_node_condition(*node, kConditionType);
  if (request.status.has_no_gpu && labels[kCountLabel].is_null() && condition.is_null()) return;
  const auto patch = [&](const std::string& target, const Tree& changes) {
    if (const Result<Tree> patched = api.patch(target, changes); !patched)
      outcome.problems.push_back(patched.error().message);
  };
  // The report goes first, since the heartbeat vouches for it.
  if (const Tree changes = metadata_changes((*node)["metadata"], request.status); !changes.is_null())
    patch(path, Tree::object({{"metadata", changes}}));
  if (const Tree change = condition_change(condition, request.status.condition); !change.is_null())
    patch(path + "/status", change);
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
