#include "agent/node_status/label_watch.h"

#include "base/format.h"
#include "daemon/backoff.h"
#include "daemon/status_line.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kNodeWatchTime{240}, kNodeWatchGrace{20};
constexpr std::chrono::seconds kFirstWatchPause{1}, kLongestWatchPause{30};

}  // namespace

Result<void> watch_own_node(const NodeEndpoint& node, const std::function<void(const Tree&)>& take) {
  // Without a resourceVersion, a watch starts with the Node as it is now.
  const std::string query = fmt::format("timeoutSeconds={}&{}", kNodeWatchTime.count(),
                                        query_parameter("fieldSelector", "metadata.name=" + node.node_name));
  const Result<ApiAccess> access = read_api_access(node.kubeconfig);
  if (!access) return fail(access.error());
  ApiClient api(*access);
  const auto take_event = [&](const std::string& type, const Tree& object) {
    if (type != "DELETED") take(object);
  };
  Result<void> watched = api.watch("/api/v1/nodes", query, take_event);
  if (watched || !contains(watched.error().message, "Too large resource version")) return watched;
  // With an etcd that reports no progress, the server's cache cannot tell that it is current while no Node
  // changes.
  return api.get("/api/v1/nodes/" + node.node_name).and_then([&](const Tree& object) {
    take(object);
    const std::string since =
        query_parameter("resourceVersion", object["metadata"]["resourceVersion"].text());
    return api.watch("/api/v1/nodes", query + "&" + since, take_event);
  });
}

Clock::time_point end_of_node_watch() { return Clock::now() + kNodeWatchTime + kNodeWatchGrace; }

void serve_labels_job(const NodeEndpoint& node) {
  const Result<void> watched = watch_own_node(node, [](const Tree& object) {
    send_message(Tree::object({{"labels", object["metadata"]["labels"]}}));
  });
  if (!watched) send_message(Tree::object({{"problem", watched.error().message}}));
}

void keep_watching_labels(const NodeEndpoint& node, const Lifecycle& lifecycle,
                          const std::function<void(const NodeLabels&)>& take) {
  Backoff pauses(kFirstWatchPause, kLongestWatchPause);
  StatusLine status;
  std::optional<NodeLabels> known;
  do {
    std::string problem;
    const auto take_message = [&](const Tree& message) -> Result<void> {
      problem = message["problem"].text();
      if (!problem.empty()) return {};
      NodeLabels labels;
      for (const auto& [key, value] : message["labels"].members()) labels[key] = value.text();
      if (std::exchange(known, labels) != labels) take(labels);
      pauses.reset();
      return {};
    };
    const Ending ending =
        run_worker(lifecycle.worker_call(kLabelsJob, "/", end_of_node_watch()), encode(node), take_message);
    if (lifecycle.is_stopped()) return;
    if (problem.empty() && !ending.is_finished()) problem = describe(ending);
    status.set(problem.empty() ? "" : "cannot follow the Node's labels: " + problem);
  } while (lifecycle.sleep_for(pauses.next()));
}

}  // namespace gpunode
