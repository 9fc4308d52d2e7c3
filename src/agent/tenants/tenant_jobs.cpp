#include "agent/tenants/tenant_jobs.h"

#include "agent/tenants/pod_diagnosis.h"
#include "base/documents.h"
#include "base/format.h"
#include "kube/api_client.h"
#include "snapshot/collect.h"

namespace gpunode {

void serve_questions_job(const NodeEndpoint& node) {
  // With version 0 the server starts from its cache as it is. With none it waits for etcd, and may time out.
  const std::string query =
      fmt::format("resourceVersion=0&timeoutSeconds={}&{}&{}", kQuestionsWatchTime.count(),
                  query_parameter("fieldSelector", "spec.nodeName=" + node.node_name),
                  query_parameter("labelSelector", kDiagnoseLabel));
  const auto take = [](const std::string& type, const Tree& pod) {
    const Tree& metadata = pod["metadata"];
    const TenantQuestion question{
        .pod = {metadata["namespace"].text(), metadata["name"].text(), metadata["uid"].text()},
        .token = metadata["labels"][kDiagnoseLabel].text()};
    // The namespace goes into a URL.
    if (is_object_name(question.pod.pod_namespace))
      send_reply(QuestionNews{.question = question, .has_gone = type == "DELETED"});
  };
  const Result<void> watched = read_api_access(node.kubeconfig).and_then([&](const ApiAccess& access) {
    return ApiClient(access).watch("/api/v1/pods", query, take);
  });
  if (!watched) send_reply(QuestionNews{.problem = watched.error().message});
}

void serve_pod_diagnosis_job(const PodDiagnosisRequest& request) {
  const Snapshot snapshot = collect({.root = request.root,
                                     .driver_root = request.driver_root,
                                     .target = {.pod = request.pod},
                                     .workloads = WorkloadQuestion(),
                                     .timeout = kPodDiagnosisTime,
                                     .policy = request.policy});
  send_reply(to_json(diagnosis_for_tenant(request.pod, snapshot, diagnose(snapshot)), JsonStyle::one_line));
}

void serve_answer_job(const TenantAnswer& answer) {
  const Tree event =
      answer_event(answer.question, parse_json(answer.diagnosis).value_or(Tree()), answer.node.node_name);
  const Result<Tree> made = read_api_access(answer.node.kubeconfig).and_then([&](const ApiAccess& access) {
    return ApiClient(access).create(events_path({.pod = answer.question.pod}), event);
  });
  send_reply(made || made.error().code == EEXIST ? std::string() : made.error().message);
}

}  // namespace gpunode
