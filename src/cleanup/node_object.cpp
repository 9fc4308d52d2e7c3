#include "cleanup/node_object.h"

#include <algorithm>

#include "base/format.h"
#include "base/worker.h"
#include "repair/cluster_protocol.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeForNodeObject{30};

// `field` is "labels" or "annotations".
Strings keys_of_gpunode(const Tree& metadata, const std::string& field) {
  Strings keys;
  for (const Tree::Member& member : metadata[field].members()) {
    const auto wrote_it = [&](const Tree& entry) {
      return entry["manager"].text() == "gpunode" &&
             entry["fieldsV1"]["f:metadata"]["f:" + field].find("f:" + member.first) != nullptr;
    };
    if (member.first.starts_with("gpunode/") ||
        std::ranges::any_of(metadata["managedFields"].items(), wrote_it))
      keys.push_back(member.first);
  }
  return keys;
}

Tree without_keys(const Strings& keys) {
  Tree changes = Tree::object();
  for (const std::string& key : keys) changes.append(key, {});
  return changes;
}

struct NodeObjectReply {
  std::string traces, problem;
  GPUNODE_FIELDS(traces, problem)
};

Result<std::string> clean_node_object(ApiClient api, const NodeObjectRequest& request) {
  const Result<NodeTraces> traces = api.get("/api/v1/nodes/" + request.node_name).and_then(find_node_traces);
  if (!traces) return fail(traces.error());
  const Result<void> done =
      request.removes ? remove_node_traces(api, request.node_name, *traces) : Result<void>();
  return done.map([&] { return traces->describe(); });
}

Result<std::string> call_node_object_job(const NodeObjectRequest& request) {
  const Clock::time_point end = Clock::now() + kTimeForNodeObject;
  const auto reply =
      call_worker<NodeObjectReply>({.job = kNodeObjectJob, .deadline = [end] { return end; }}, request);
  if (!reply) return fail("the API server: " + reply.error().message, reply.error().code);
  if (!reply->problem.empty()) return fail(reply->problem);
  return reply->traces;
}

}  // namespace

std::string NodeTraces::describe() const {
  Strings parts;
  if (!labels.empty()) parts.push_back(count_of(labels.size(), "label"));
  if (!annotations.empty()) parts.push_back(count_of(annotations.size(), "annotation"));
  if (has_condition) parts.push_back(fmt::format("the {} condition", kConditionType));
  return join(parts, " and ");
}

Result<NodeTraces> find_node_traces(const Tree& node) {
  const Tree& metadata = node["metadata"];
  if (metadata["labels"][kRepairingLabel].is_text()) {
    return fail(fmt::format("it is under repair. Wait for the end, or uncordon it and remove its label {}",
                            kRepairingLabel));
  }
  return NodeTraces{.labels = keys_of_gpunode(metadata, "labels"),
                    .annotations = keys_of_gpunode(metadata, "annotations"),
                    .has_condition = !find_node_condition(node, kConditionType).is_null()};
}

Result<void> remove_node_traces(ApiClient& api, const std::string& node, const NodeTraces& traces) {
  const std::string path = "/api/v1/nodes/" + node;
  Result<Tree> patched = Tree();
  if (traces.has_condition) {
    const Tree::List gone(1, Tree::object({{"type", kConditionType}, {"$patch", "delete"}}));
    patched = api.patch(path + "/status", Tree::object({{"status", Tree::object({{"conditions", gone}})}}));
  }
  // These go last: a cleanup of the cluster that was cut short finds its nodes by an annotation.
  if (patched && (!traces.labels.empty() || !traces.annotations.empty())) {
    const Tree metadata = Tree::object(
        {{"labels", without_keys(traces.labels)}, {"annotations", without_keys(traces.annotations)}});
    patched = api.patch(path, Tree::object({{"metadata", metadata}}));
  }
  return patched.map([](const Tree& /*node*/) {});
}

void serve_node_object_job(const NodeObjectRequest& request) {
  const Result<std::string> traces =
      read_api_access(request.kubeconfig).and_then([&](const ApiAccess& access) {
        return clean_node_object(ApiClient(access), request);
      });
  send_reply(traces ? NodeObjectReply{.traces = *traces}
                    : NodeObjectReply{.problem = traces.error().message});
}

Result<NodeChange> find_node_object_change(const std::string& kubeconfig, const std::string& node_name) {
  const Result<std::string> traces = call_node_object_job({kubeconfig, node_name});
  if (!traces) return fail(fmt::format("the Node {}: {}", node_name, traces.error().message));
  if (traces->empty()) return NodeChange();
  return NodeChange{.summary = fmt::format("Remove {} from the Node {}.", *traces, node_name),
                    .apply = [request = NodeObjectRequest{kubeconfig, node_name, true}] {
                      return call_node_object_job(request).map([](const std::string& /*traces*/) {});
                    }};
}

}  // namespace gpunode
