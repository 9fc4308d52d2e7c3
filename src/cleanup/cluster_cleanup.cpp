#include "cleanup/cluster_cleanup.h"

#include <map>
#include <thread>

#include "base/format.h"
#include "base/worker.h"
#include "cleanup/node_object.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

// It marks the release's nodes, which no pod shows once the agents have stopped.
constexpr const char* kCleanupAnnotation = "gpunode/cleanup";
constexpr std::chrono::milliseconds kCleanupPollTime{500};

struct CleanupNews {
  std::string line, awaited, problem;
  GPUNODE_FIELDS(line, awaited, problem)
};

void tell(std::string line) { send_message(Tree::object({{"line", std::move(line)}})); }

// Ends when `look` names nothing more to wait for. The worker's parent keeps the time.
Result<void> wait_for_none(std::string_view what, const std::function<Result<Strings>()>& look) {
  for (;; std::this_thread::sleep_for(kCleanupPollTime)) {
    const Result<Strings> left = look();
    if (left && left->empty()) return {};
    if (!left && left.error().code != EIO) return fail(left.error());
    const std::string awaited = left ? fmt::format("{} on {}", what, join_some(*left)) : left.error().message;
    send_message(Tree::object({{"awaited", awaited}}));
  }
}

std::string last_words_of(const Tree& status) {
  for (const Tree& container : status["containerStatuses"].items()) {
    const std::string& message = container["state"]["terminated"]["message"].text();
    if (!message.empty()) return std::string(trim(message));
  }
  return status["message"].is_text() ? status["message"].text() : "its pod failed";
}

class ClusterCleaner {
 public:
  ClusterCleaner(ApiAccess access, const ClusterCleanupRequest& request)
      : api_(std::move(access)),
        request_(&request),
        mark_(request.template_namespace + "/" + request.template_name),
        pods_path_(path_of("api/v1", "pods")) {}

  Result<void> run() {
    Result<Tree> found = api_.get(path_of("api/v1", "podtemplates/" + request_->template_name));
    if (!found) return fail(found.error());
    template_ = std::move(*found);
    const std::string& selector = template_["metadata"]["annotations"]["gpunode/selector"].text();
    if (selector.empty()) return fail(fmt::format("the PodTemplate {} has no gpunode/selector", mark_));
    release_query_ = query_parameter("labelSelector", selector);

    Result<void> done = find_nodes().and_then([&] { return check_nodes(); });
    if (!done || request_->dry_run) return done;
    return mark_nodes().and_then([&] { return stop_release(); }).and_then([&] { return clean_nodes(); });
  }

 private:
  [[nodiscard]] std::string path_of(std::string_view group, std::string_view resource) const {
    return fmt::format("/{}/namespaces/{}/{}", group, request_->template_namespace, resource);
  }

  // Where the release has a pod. The controller's leaves nothing on its node.
  Result<Strings> nodes_with_pods(bool of_controller_too) {
    Strings nodes;
    const auto take = [&](const Tree& pod) {
      const Tree& spec = pod["spec"];
      if (spec["nodeName"].is_text() && (of_controller_too || spec["hostPID"].boolean() == true))
        add_once(nodes, spec["nodeName"].text());
    };
    return api_.list(pods_path_, release_query_, take).map([&](const std::string& /*version*/) {
      return nodes;
    });
  }

  Result<void> find_nodes() {
    const Result<Strings> running = nodes_with_pods(false);
    if (!running) return fail(running.error());
    const auto take = [&](const Tree& node) {
      const std::string& name = node["metadata"]["name"].text();
      if (!has(*running, name) && node["metadata"]["annotations"][kCleanupAnnotation].text() != mark_) return;
      nodes_.push_back(name);
      if (const Result<NodeTraces> traces = find_node_traces(node); !traces)
        problems_[name] = traces.error().message;
    };
    return api_.list("/api/v1/nodes", "", take).map([](const std::string& /*version*/) {});
  }

  [[nodiscard]] Tree pod_for(const std::string& node, bool dry_run) const {
    Tree pod = template_["template"];
    Tree& metadata = pod.at("metadata");
    metadata.at("generateName") = request_->template_name + "-";
    metadata.at("labels").at(kCleanupAnnotation) = template_["metadata"]["uid"];
    // So the pod goes with its template.
    metadata.at("ownerReferences")
        .push(Tree::object({{"apiVersion", "v1"},
                            {"kind", "PodTemplate"},
                            {"name", request_->template_name},
                            {"uid", template_["metadata"]["uid"]}}));
    pod.at("spec").at("nodeName") = node;
    Tree::List containers = pod["spec"]["containers"].items();
    for (Tree& container : containers) {
      if (dry_run) container.at("args").push("--dry-run");
    }
    pod.at("spec").at("containers") = containers;
    return pod;
  }

  // Adds the nodes where it fails to `problems_`.
  Result<void> run_on_nodes(bool dry_run) {
    std::map<std::string, std::string> running;  // the node of each pod
    for (const std::string& node : nodes_) {
      const Result<Tree> pod = api_.create(pods_path_, pod_for(node, dry_run));
      if (!pod) return fail(pod.error());
      running[(*pod)["metadata"]["name"].text()] = node;
    }
    const auto take = [&](const Tree& pod) {
      const auto entry = running.find(pod["metadata"]["name"].text());
      const std::string& phase = pod["status"]["phase"].text();
      if (entry == running.end() || (phase != "Succeeded" && phase != "Failed")) return;
      if (phase == "Failed") problems_[entry->second] = last_words_of(pod["status"]);
      running.erase(entry);
    };
    const std::string query = query_parameter(
        "labelSelector", fmt::format("{}={}", kCleanupAnnotation, template_["metadata"]["uid"].text()));
    return wait_for_none("the cleanup pod", [&] {
      return api_.list(pods_path_, query, take).map([&](const std::string& /*version*/) {
        Strings nodes;
        for (const auto& [pod, node] : running) nodes.push_back(node);
        return nodes;
      });
    });
  }

  [[nodiscard]] Result<void> report_problems(std::string_view outcome) const {
    for (const auto& [node, problem] : problems_) {
      for (const std::string_view line : lines(problem)) tell(fmt::format("{}: {}", node, line));
    }
    if (problems_.empty()) return {};
    return fail(fmt::format("{} cannot be cleaned up yet. {}", count_of(problems_.size(), "node"), outcome));
  }

  Result<void> check_nodes() {
    Result<void> done = run_on_nodes(true).and_then([&] { return report_problems("Nothing was changed"); });
    if (done) tell(fmt::format("No pod needs gpunode on its {}.", count_of(nodes_.size(), "node")));
    return done;
  }

  Result<void> mark_nodes() {
    const Tree annotations = Tree::object({{"annotations", Tree::object({{kCleanupAnnotation, mark_}})}});
    for (const std::string& node : nodes_) {
      const Result<Tree> patched =
          api_.patch("/api/v1/nodes/" + node, Tree::object({{"metadata", annotations}}));
      if (!patched) return fail(patched.error());
    }
    return {};
  }

  // An agent would write everything again.
  Result<void> stop_release() {
    for (const char* kind : {"deployments", "daemonsets"}) {
      const auto removed = api_.remove(fmt::format("{}?{}", path_of("apis/apps/v1", kind), release_query_));
      if (!removed) return fail(removed.error());
    }
    return wait_for_none("the end of gpunode's pods", [&] { return nodes_with_pods(true); });
  }

  Result<void> clean_nodes() {
    if (Result<void> ran = run_on_nodes(false); !ran) return ran;
    for (const std::string& node : nodes_) {
      if (problems_.contains(node)) continue;
      const Result<void> removed =
          api_.get("/api/v1/nodes/" + node)
              .and_then(find_node_traces)
              .and_then([&](const NodeTraces& traces) { return remove_node_traces(api_, node, traces); });
      if (removed) tell(node + " is clean.");
      if (!removed && !removed.error().is_absence()) problems_[node] = removed.error().message;
    }
    return report_problems("The agents have stopped; uninstall again to finish");
  }

  ApiClient api_;
  const ClusterCleanupRequest* request_;
  std::string mark_, pods_path_, release_query_;
  Tree template_;
  Strings nodes_;
  std::map<std::string, std::string> problems_;  // by node
};

}  // namespace

void serve_cluster_cleanup_job(const ClusterCleanupRequest& request) {
  const Result<void> done = read_api_access(request.kubeconfig).and_then([&](const ApiAccess& access) {
    return ClusterCleaner(access, request).run();
  });
  if (!done) send_message(Tree::object({{"problem", done.error().message}}));
}

Result<void> clean_up_cluster(const ClusterCleanupRequest& request, Seconds timeout,
                              const std::function<void(const std::string&)>& print) {
  const Clock::time_point end = Clock::now() + to_duration(timeout);
  CleanupNews news{.awaited = "the API server"};
  const Ending ending =
      call_worker({.job = kClusterCleanupJob, .deadline = [end] { return end; }}, request, news, [&] {
        if (!news.line.empty()) print(std::exchange(news.line, {}));
      });
  if (!news.problem.empty()) return fail(news.problem);
  if (ending.kind == Ending::Kind::late)
    return fail(fmt::format("{} s have passed. It last waited for {}", timeout.count(), news.awaited),
                ETIMEDOUT);
  return ending.is_finished() ? Result<void>() : fail(describe(ending));
}

}  // namespace gpunode
