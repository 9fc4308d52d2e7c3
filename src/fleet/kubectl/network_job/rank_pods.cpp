#include "fleet/kubectl/network_job/rank_pods.h"

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

std::string reason_and_message(const Tree& state) {
  constexpr size_t kLongest = 400;
  const std::string& message = state["message"].text();
  return state["reason"].text() + (message.empty() ? "" : ": " + shorten(trim(message), kLongest));
}

void take_waiting_reason(const Tree& waiting, RankPod& pod) {
  const std::string& reason = waiting["reason"].text();
  if (has({"", "PodInitializing", "ContainerCreating"}, reason)) return;
  pod.problem = reason_and_message(waiting);
  // The kubelet reads a container's variables once it has pulled its image.
  if (reason == "CreateContainerConfigError") pod.stage = RankStage::held;
  if (has({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, reason))
    pod.stage = RankStage::cannot_pull;
}

void take_pod_status(const Tree& status, RankPod& pod) {
  for (const Tree& condition : status["conditions"].items()) {
    if (condition["type"].text() == "PodScheduled" && condition["status"].text() == "False")
      pod.problem = reason_and_message(condition);
  }
  for (const Tree& container : status["initContainerStatuses"].items()) {
    const Tree& ended = container["state"]["terminated"];
    take_waiting_reason(container["state"]["waiting"], pod);
    if (ended["exitCode"].integer().value_or(0) != 0)
      pod.problem = fmt::format("{} failed: {}", container["name"].text(), reason_and_message(ended));
  }
  if (has({"Failed", "Succeeded"}, status["phase"].text())) pod.stage = RankStage::ended;
  for (const Tree& container : status["containerStatuses"].items()) {
    const Tree& state = container["state"];
    if (container["name"].text() != "check") continue;
    if (pod.stage != RankStage::ended) take_waiting_reason(state["waiting"], pod);
    if (!state["running"].is_null()) pod.stage = RankStage::running;
    if (state["terminated"].is_null()) continue;
    pod.stage = RankStage::ended;
    pod.exit_code = state["terminated"]["exitCode"].integer();
    if (pod.exit_code != 0)
      pod.problem = fmt::format("exit code {}, {}", pod.exit_code.value_or(-1),
                                reason_and_message(state["terminated"]));
  }
  // The kubelet refused or evicted it.
  if (status["reason"].is_text()) pod.problem = reason_and_message(status);
}

}  // namespace

Result<std::vector<RankPod>> list_rank_pods(const Kubectl& kubectl, Strings scope) {
  scope.insert(scope.begin(), "pods");
  const Result<std::vector<Strings>> rows =
      list_fields(kubectl, std::move(scope),
                  {".metadata.name", R"(.metadata.annotations.batch\.kubernetes\.io/job-completion-index)",
                   ".spec.nodeName", ".status"});
  if (!rows) return fail(rows.error());
  std::vector<RankPod> pods;
  for (const Strings& row : *rows) {
    const Tree status = parse_json(row[3]).value_or(Tree());
    pods.push_back(
        {.name = row[0], .node = row[2], .address = status["podIP"].text(), .is_first = row[1] == "0"});
    take_pod_status(status, pods.back());
  }
  return pods;
}

}  // namespace gpunode
