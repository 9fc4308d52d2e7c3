#include "cli/kubectl_pod.h"

#include "base/documents.h"
#include "base/format.h"
#include "cli/pending_output.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

// What the API's objects say, if the pod has not got as far as a runtime.
std::optional<PendingPod> explain_if_pending(const Kubectl& kubectl, const Tree& pod) {
  if (pod["status"]["phase"].text() == "Pending") {
    if (std::optional<PendingPod> pending = find_missing_runtime_class(kubectl, pod)) return pending;
    if (std::optional<PendingPod> pending = find_unprepared_claim(kubectl, pod)) return pending;
  }
  if (!pod["spec"]["nodeName"].text().empty()) return std::nullopt;
  return explain_unscheduled(kubectl, pod);
}

Result<int> relay_for_found_pod(const PluginOptions& options, RelayedLine& line, const Tree& pod) {
  const std::string name = pod["metadata"]["namespace"].text() + "/" + pod["metadata"]["name"].text();
  const bool is_doctor = line.kind().name == "doctor";
  const bool as_json = line.value("--output") == "json";
  if (!as_json && !has({"", "text"}, line.value("--output")) && is_doctor)
    return fail(fmt::format("--output: '{}' is neither text nor json", line.value("--output")));
  if (const auto pending = is_doctor ? explain_if_pending(options.kubectl, pod) : std::nullopt)
    return show_pending(pod, *pending, as_json);
  const std::string& node = pod["spec"]["nodeName"].text();
  if (node.empty()) return fail(fmt::format("pod {} is on no node yet", name), EIO);
  line.set("--pod", name);
  Result<int> code = relay_to_node(options, line, node);
  if (code || code.error().code != EACCES || !is_doctor || !line.has_only("--pod --output")) return code;
  return ask_as_tenant(options.kubectl, pod, as_json);
}

}  // namespace

Result<int> relay_for_pod(const PluginOptions& options, RelayedLine& line, const std::string& typed) {
  auto [kind, name] = cut(typed, "/");
  if (!contains(typed, "/")) std::swap(kind, name);
  // Anything else before a slash is a namespace, as doctor's findings write it.
  const bool has_namespace = !kind.empty() && kind != "pod" && kind != "pods";
  const std::string pod_namespace = has_namespace ? std::string(kind) : options.pod_namespace;
  if (!is_object_name(name)) return fail(fmt::format("'{}' is not the name of a pod or node", typed));
  Strings arguments = {fmt::format("pod/{}", name), "--ignore-not-found", "--output=json"};
  if (!pod_namespace.empty()) arguments.push_back("--namespace=" + pod_namespace);
  const Result<std::string> pod = options.kubectl.get(arguments);
  if (!pod) return fail(pod.error());
  if (const Result<Tree> found = parse_json(*pod)) return relay_for_found_pod(options, line, *found);
  const std::string sought =
      fmt::format("pod in {}", pod_namespace.empty() ? "this namespace" : pod_namespace);
  if (kind.empty()) {
    Result<int> code = relay_to_node(options, line, std::string(name), sought + ", and no node,");
    if (code || code.error().code != EACCES) return code;
    return fail(fmt::format("there is no {} named {}; as a node: {}", sought, name, code.error().message),
                EACCES);
  }
  return fail(fmt::format("there is no {} named {}", sought, name));
}

}  // namespace gpunode
