#pragma once

#include <string>
#include <string_view>

#include "agent/node_status/label_watch.h"
#include "agent/tenants/protocol.h"
#include "knowledge/policy.h"

// The workers that hear tenants' questions, examine a pod, and send the answer.
namespace gpunode {

constexpr std::string_view kQuestionsJob = "agent-questions";
constexpr std::string_view kPodDiagnosisJob = "agent-pod";
constexpr std::string_view kAnswerJob = "agent-answer";
constexpr std::chrono::seconds kQuestionsWatchTime{240}, kPodDiagnosisTime{40};

struct QuestionNews {
  TenantQuestion question;
  bool has_gone = false;
  std::string problem;  // why the watch has ended
  GPUNODE_FIELDS(question, has_gone, problem)
};
// Sends each labelled pod of the node, and then each change, until the server ends the watch.
void serve_questions_job(const NodeEndpoint& node);

struct PodDiagnosisRequest {
  std::string root, driver_root, pod;
  std::optional<Policy> policy;
  GPUNODE_FIELDS(root, driver_root, pod, policy)
};
// Sends the diagnosis as JSON text.
void serve_pod_diagnosis_job(const PodDiagnosisRequest& request);

struct TenantAnswer {
  NodeEndpoint node;
  TenantQuestion question;
  std::string diagnosis;
  GPUNODE_FIELDS(node, question, diagnosis)
};
// Sends why the Event was not created, or "".
void serve_answer_job(const TenantAnswer& answer);

}  // namespace gpunode
