#include "fleet/kubectl/network_job/manifests.h"

#include <cmath>

#include "base/codec.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr const char* kInstanceLabel = "app.kubernetes.io/instance";
constexpr const char* kHostLabel = "kubernetes.io/hostname";
constexpr const char* kProgramInPod = "/gpunode/gpunode";
constexpr int kSecondsKeptAfterEnd = 300;
constexpr int kSecondsToTerminate = 5;

Tree list_of(Tree only) { return Tree::List{std::move(only)}; }
Tree wrapped(const char* key, Tree value) { return Tree::object({{key, std::move(value)}}); }

// The kubelet would expand "$(NAME)".
std::string without_expansion(std::string_view text) { return replace_all(text, "$", "$$"); }

Tree network_job_labels(const NetworkJob& job) {
  return Tree::object({{"app.kubernetes.io/name", "gpunode-check-network"}, {kInstanceLabel, job.name}});
}

Tree network_job_metadata(const NetworkJob& job) {
  Tree metadata = Tree::object({{"name", job.name}, {"labels", network_job_labels(job)}});
  if (!job.job_namespace.empty()) metadata.append("namespace", job.job_namespace);
  return metadata;
}

Tree rank_variables(const NetworkJob& job) {
  Tree list = Tree::List();
  const auto add = [&](const char* name, const char* source, Tree reference) {
    list.push(Tree::object({{"name", name}, {"valueFrom", wrapped(source, std::move(reference))}}));
  };
  add("GPUNODE_NETWORK_NODE", "fieldRef", wrapped("fieldPath", "spec.nodeName"));
  add("GPUNODE_NETWORK_TOKEN", "secretKeyRef", Tree::object({{"name", job.name}, {"key", "token"}}));
  add("GPUNODE_NETWORK_COORDINATOR", "secretKeyRef",
      Tree::object({{"name", job.name}, {"key", "coordinator"}}));
  if (!job.leaf_label.empty())
    add("GPUNODE_NETWORK_LEAF", "fieldRef",
        wrapped("fieldPath", fmt::format("metadata.annotations['{}']", kLeafAnnotation)));
  for (const auto& [name, value] : job.variables)
    list.push(Tree::object({{"name", name}, {"value", without_expansion(value)}}));
  return list;
}

Tree rank_container(const NetworkJob& job) {
  Strings command = {kProgramInPod,
                     "check",
                     "network",
                     fmt::format("--size={}", job.nodes.size()),
                     fmt::format("--join-timeout={}", kTimeToStartRanks.count()),
                     fmt::format("--timeout={}", job.timeout.count())};
  for (const std::string& argument : job.arguments) command.push_back(without_expansion(argument));
  const Tree::List mounts = {
      Tree::object({{"name", "gpunode"},
                    {"mountPath", job.gpunode_path.empty() ? "/gpunode" : kProgramInPod},
                    {"readOnly", true}}),
      Tree::object({{"name", "shm"}, {"mountPath", "/dev/shm"}})};
  return Tree::object({{"name", "check"},
                       {"image", job.image},
                       {"command", command},
                       {"env", rank_variables(job)},
                       {"resources", wrapped("limits", encode(job.resources))},
                       {"securityContext", wrapped("capabilities", wrapped("add", list_of("IPC_LOCK")))},
                       {"volumeMounts", mounts}});
}

// gpunode's image has no cp. With these flags, `prepare` only copies the program.
Tree copying_container(const NetworkJob& job) {
  return Tree::object(
      {{"name", "copy-gpunode"},
       {"image", job.gpunode_image},
       {"imagePullPolicy", "IfNotPresent"},
       {"command", Strings{"/usr/bin/gpunode", "prepare", "--folder=/gpunode", "--engine=leave"}},
       {"terminationMessagePolicy", "FallbackToLogsOnError"},
       {"volumeMounts", list_of(Tree::object({{"name", "gpunode"}, {"mountPath", "/gpunode"}}))}});
}

Tree rank_volumes(const NetworkJob& job) {
  Tree program = wrapped("name", "gpunode");
  if (job.gpunode_path.empty()) {
    program.append("emptyDir", Tree::object());
  } else {
    program.append("hostPath", Tree::object({{"path", job.gpunode_path}, {"type", "File"}}));
  }
  return Tree::List{program, Tree::object({{"name", "shm"}, {"emptyDir", wrapped("medium", "Memory")}})};
}

// By label, since a term on the Node's name can hold only one.
Tree one_rank_on_each_node(const NetworkJob& job) {
  constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  Strings hosts;
  for (const NodeOffer& node : job.nodes)
    hosts.push_back(node.labels[kHostLabel].is_text() ? node.labels[kHostLabel].text() : node.name);
  const Tree chosen = Tree::object({{"key", kHostLabel}, {"operator", "In"}, {"values", hosts}});
  const Tree terms = wrapped("nodeSelectorTerms", list_of(wrapped("matchExpressions", list_of(chosen))));
  const Tree apart =
      Tree::object({{"labelSelector", wrapped("matchLabels", wrapped(kInstanceLabel, job.name))},
                    {"topologyKey", kHostLabel}});
  return Tree::object(
      {{"nodeAffinity", wrapped(kRequired, terms)}, {"podAntiAffinity", wrapped(kRequired, list_of(apart))}});
}

Tree rank_pod_spec(const NetworkJob& job) {
  Tree spec = Tree::object({{"restartPolicy", "Never"},
                            {"automountServiceAccountToken", false},
                            {"enableServiceLinks", false},
                            {"terminationGracePeriodSeconds", kSecondsToTerminate},
                            {"affinity", one_rank_on_each_node(job)},
                            {"tolerations", network_job_tolerations(job)}});
  if (job.host_network) spec.append("hostNetwork", true);
  if (!job.runtime_class.empty()) spec.append("runtimeClassName", job.runtime_class);
  for (const std::string& secret : job.pull_secrets)
    spec.at("imagePullSecrets").push(wrapped("name", secret));
  if (job.gpunode_path.empty()) spec.append("initContainers", list_of(copying_container(job)));
  spec.append("containers", list_of(rank_container(job)));
  spec.append("volumes", rank_volumes(job));
  return spec;
}

}  // namespace

std::string NetworkJob::pod_selector() const { return fmt::format("--selector={}={}", kInstanceLabel, name); }

Tree network_job_tolerations(const NetworkJob& job) {
  Strings keys = {kWholeGpus};
  for (const std::string& key : job.tolerated) add_once(keys, key);
  Tree list = Tree::List();
  for (const std::string& key : keys) list.push(Tree::object({{"key", key}, {"operator", "Exists"}}));
  return list;
}

Tree network_job_manifest(const NetworkJob& job) {
  Tree pod_metadata = wrapped("labels", network_job_labels(job));
  if (!job.annotations.empty()) pod_metadata.append("annotations", encode(job.annotations));
  const Seconds deadline = job.join_timeout + job.time_to_run() + kTimeToStartRanks;
  const Tree spec =
      Tree::object({{"completionMode", "Indexed"},
                    {"completions", job.nodes.size()},
                    {"parallelism", job.nodes.size()},
                    // With backoffLimit, one rank that fails would end rank 0 before it reports.
                    {"backoffLimitPerIndex", 0},
                    {"activeDeadlineSeconds", std::lround(deadline.count())},
                    {"ttlSecondsAfterFinished", kSecondsKeptAfterEnd},
                    {"template", Tree::object({{"metadata", pod_metadata}, {"spec", rank_pod_spec(job)}})}});
  return Tree::object(
      {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"metadata", network_job_metadata(job)}, {"spec", spec}});
}

Tree network_secret_manifest(const NetworkJob& job, const NetworkSecret& secret) {
  Tree metadata = network_job_metadata(job);
  metadata.append(
      "ownerReferences",
      list_of(Tree::object(
          {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", job.name}, {"uid", secret.job_uid}})));
  return Tree::object(
      {{"apiVersion", "v1"},
       {"kind", "Secret"},
       {"metadata", metadata},
       {"stringData", Tree::object({{"token", secret.token}, {"coordinator", secret.coordinator}})}});
}

}  // namespace gpunode
