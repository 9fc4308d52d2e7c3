#include "controller/drain.h"

#include <algorithm>
#include <ctime>

#include "base/format.h"
#include "base/worker.h"
#include "host/log_time.h"
#include "kube/api_client.h"
#include "kube/events.h"

namespace gpunode {
namespace {

// A process on a dead GPU may be beyond killing. Only the reboot ends it.
constexpr int64_t kStuckTerminatingSeconds = 120;

bool tolerates_cordon(const Tree& pod) {
  return std::ranges::any_of(pod["spec"]["tolerations"].items(), [](const Tree& one) {
    return has({"", "node.kubernetes.io/unschedulable"}, one["key"].text()) &&
           has({"", "NoSchedule"}, one["effect"].text());
  });
}

bool is_of_daemon_set(const Tree& pod) {
  return std::ranges::any_of(pod["metadata"]["ownerReferences"].items(),
                             [](const Tree& owner) { return owner["kind"].text() == "DaemonSet"; });
}

bool has_to_leave(const Tree& pod, const DrainOrder& order, int64_t now) {
  const Tree& metadata = pod["metadata"];
  const auto time_of = [&](std::string_view key) { return parse_log_time(metadata[key].text(), 0, 0); };
  if (has({"Succeeded", "Failed"}, pod["status"]["phase"].text())) return false;
  // A static pod cannot be evicted, and one that came despite the cordon would come back without end.
  if (metadata["annotations"]["kubernetes.io/config.mirror"].is_text()) return false;
  if (tolerates_cordon(pod) && time_of("creationTimestamp") >= order.since) return false;
  if (order.is_full && time_of("deletionTimestamp").value_or(now) < now - kStuckTerminatingSeconds)
    return false;
  return has(order.pod_uids, metadata["uid"].text()) || (order.is_full && !is_of_daemon_set(pod));
}

// The UID keeps it from hitting a later pod of the same name, which may be on another node.
Result<Tree> evict_pod(ApiClient& api, const AffectedPod& pod) {
  return api.create(
      fmt::format("/api/v1/namespaces/{}/pods/{}/eviction", pod.pod_namespace, pod.name),
      Tree::object({{"apiVersion", "policy/v1"},
                    {"kind", "Eviction"},
                    {"metadata", Tree::object({{"name", pod.name}})},
                    {"deleteOptions", Tree::object({{"preconditions", Tree::object({{"uid", pod.uid}})}})}}));
}

void tell_evicted_pod(ApiClient& api, const DrainRequest& request, const AffectedPod& pod) {
  const ClusterEvent event{.suffix = "evicted-" + pod.uid.substr(0, 8),
                           .reason = "GpuRepairEvicted",
                           .message = fmt::format("gpunode evicted this pod, since node {} has {}",
                                                  request.node_name, request.order.cause),
                           .time = std::time(nullptr),
                           .pod = pod};
  std::ignore = api.create(events_path(event), event_object(event, request.node_name));
}

Result<DrainReply> drain_node(ApiClient api, const DrainRequest& request) {
  // A person may have uncordoned it a moment ago.
  const Result<Tree> node = api.get("/api/v1/nodes/" + request.node_name);
  if (!node) return fail(node.error());
  if ((*node)["metadata"]["resourceVersion"].text() != request.node_version) return DrainReply();

  // The agent's word only chooses among the pods that the API server has on this node.
  EvictionProgress progress;
  std::vector<AffectedPod> to_evict;
  const Result<std::string> listed =
      api.list("/api/v1/pods", query_parameter("fieldSelector", "spec.nodeName=" + request.node_name),
               [&](const Tree& pod) {
                 if (!has_to_leave(pod, request.order, std::time(nullptr))) return;
                 const Tree& metadata = pod["metadata"];
                 const AffectedPod named{metadata["namespace"].text(), metadata["name"].text(),
                                         metadata["uid"].text()};
                 progress.remaining.push_back(named.label());
                 if (request.order.may_evict && metadata["deletionTimestamp"].is_null())
                   to_evict.push_back(named);
               });
  if (!listed) return fail(listed.error());

  DrainReply reply;
  for (const AffectedPod& pod : to_evict) {
    const Result<Tree> evicted = evict_pod(api, pod);
    if (evicted) {
      reply.evicted.push_back(pod.label());
      tell_evicted_pod(api, request, pod);
    } else if (progress.refusal.empty() && evicted.error().code != ENOENT && evicted.error().code != EEXIST) {
      progress.refusal = printable(
          fmt::format("{} stays: {}", pod.label(), cut(evicted.error().message, "/eviction: ").second));
    }
  }
  reply.progress = std::move(progress);
  return reply;
}

}  // namespace

void serve_drain_job(const DrainRequest& request) {
  const Result<DrainReply> reply = read_api_access(request.kubeconfig).and_then([&](const ApiAccess& access) {
    return drain_node(ApiClient(access), request);
  });
  send_reply(reply ? *reply : DrainReply{.problem = reply.error().message});
}

}  // namespace gpunode
