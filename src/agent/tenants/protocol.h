#pragma once

#include <string>
#include <string_view>

#include "kube/events.h"

// A tenant asks by giving its pod kDiagnoseLabel with a new value. The agent answers with one Event on that
// pod.
namespace gpunode {

constexpr std::string_view kDiagnoseLabel = "gpunode/diagnose";
constexpr std::string_view kDiagnosisAnnotation = "gpunode/diagnosis";  // of the Event: the answer as JSON
constexpr std::string_view kPodDiagnosisSchema = "gpunode.pod-diagnosis/1";

struct TenantQuestion {
  AffectedPod pod;
  std::string token;  // the label's value
  bool operator==(const TenantQuestion&) const = default;
  GPUNODE_FIELDS(pod, token)
};

// The Event's name follows from the question, so it is answered only once, even by an agent that has
// restarted.
std::string name_of_answer(const TenantQuestion& question);
Tree answer_event(const TenantQuestion& question, const Tree& diagnosis, const std::string& node_name);

}  // namespace gpunode
