#include "repair/cluster_protocol.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/log_time.h"

namespace gpunode {
namespace {

constexpr std::string_view kRepairReportSchema = "gpunode.repair-report/1";
constexpr std::string_view kRepairStateSchema = "gpunode.repair-state/1";
// Room for 250 pods. The controller keeps these for every node.
constexpr size_t kLargestAnnotation = size_t{96} << 10U;
constexpr size_t kLongestCause = 64, kLongestReportedReason = 600;

template <class Document>
std::string write_annotation(const Document& document, std::string_view schema) {
  Tree tree = encode(document, Defaults::left_out);
  tree.append("schema", schema);
  return to_json(tree, JsonStyle::one_line);
}

template <class Document>
std::optional<Document> read_annotation(const std::string& text, std::string_view schema) {
  if (text.empty() || text.size() > kLargestAnnotation) return std::nullopt;
  const Tree tree = parse_json(text).value_or(Tree());
  Document document;
  if (tree["schema"].text() != schema || !decode(tree, document)) return std::nullopt;
  return document;
}

std::string why_stand_back(const Tree& node) {
  const Tree& metadata = node["metadata"];
  const Tree& labels = metadata["labels"];
  // Any value counts, so that a mistyped one cannot let a repair through.
  if (labels["gpunode/no-repair"].is_text()) return "the node has the label gpunode/no-repair";
  if (!metadata["deletionTimestamp"].is_null()) return "the node is being deleted";
  if (!has({"", "upgrade-done"}, labels["nvidia.com/gpu-driver-upgrade-state"].text()))
    return "the GPU Operator is upgrading the driver";
  if (has({"pending", "rebooting"}, labels["nvidia.com/mig.config.state"].text()))
    return "the MIG layout is being changed";
  if (labels["dgxc.nvidia.com/nvsentinel-state"].is_text()) return "NVSentinel is at work on the node";
  if (metadata["annotations"]["weave.works/kured-reboot-in-progress"].is_text())
    return "kured is rebooting the node";
  for (const Tree& taint : node["spec"]["taints"].items()) {
    if (has({"medik8s.io/remediation", "node.kubernetes.io/out-of-service", "ToBeDeletedByClusterAutoscaler",
             "karpenter.sh/disrupted"},
            taint["key"].text()))
      return "the node has the taint " + taint["key"].text();
  }
  return {};
}

}  // namespace

PlannedStep WatchedNode::standing_grant() const {
  const PlannedStep& grant = state.grants.last;
  const bool is_awaited = state.phase >= RepairPhase::resetting && state.phase <= RepairPhase::testing;
  // A late reset is welcome, as when a person has stopped its holder. A late reboot would be a surprise.
  const bool is_overdue = state.phase == RepairPhase::needs_person && grant.action != RepairAction::reboot;
  return (is_awaited || is_overdue) && is_cordoned && stand_back.empty() ? grant : PlannedStep();
}

const Tree& find_node_condition(const Tree& node, std::string_view type) {
  static const Tree none;
  const Tree::List& conditions = node["status"]["conditions"].items();
  const auto found =
      std::ranges::find_if(conditions, [&](const Tree& one) { return one["type"].text() == type; });
  return found != conditions.end() ? *found : none;
}

WatchedNode read_watched_node(const Tree& node) {
  const Tree& metadata = node["metadata"];
  const Tree& condition = find_node_condition(node, kConditionType);
  const std::string& state_text = metadata["annotations"][kStateAnnotation].text();
  const auto state = read_annotation<RepairState>(state_text, kRepairStateSchema);
  WatchedNode watched{.name = metadata["name"].text(),
                      .version = metadata["resourceVersion"].text(),
                      .boot = node["status"]["nodeInfo"]["bootID"].text(),
                      .is_ready = find_node_condition(node, "Ready")["status"].text() == "True",
                      .is_cordoned = node["spec"]["unschedulable"].boolean() == true,
                      .claims_no_problem = condition["status"].text() == "False",
                      .stand_back = why_stand_back(node),
                      .report = read_annotation<RepairReport>(
                          metadata["annotations"][kReportAnnotation].text(), kRepairReportSchema),
                      .state = state.value_or(RepairState()),
                      .is_state_damaged = !state && !state_text.empty()};
  if (!condition.is_null())
    watched.heartbeat = parse_log_time(condition["lastHeartbeatTime"].text(), 0, 0).value_or(0);
  if (watched.report) {
    watched.report->cause = shorten(printable(watched.report->cause), kLongestCause);
    watched.report->reason = shorten(printable(watched.report->reason), kLongestReportedReason);
  }
  return watched;
}

std::string to_annotation(const RepairReport& report) {
  return write_annotation(report, kRepairReportSchema);
}
std::string to_annotation(const RepairState& state) { return write_annotation(state, kRepairStateSchema); }

}  // namespace gpunode
