#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/node_status/label_watch.h"
#include "daemon/shared_state.h"
#include "repair/cluster_protocol.h"

namespace gpunode {

constexpr std::string_view kGrantJob = "agent-grant";

// Watches the Node, and replies with its standing grant at each change.
void serve_grant_job(const NodeEndpoint& request);

// Runs `gpunode repair` for the step that the last scan planned, once the controller has granted that very
// step. It asks the API server only while there is such a step.
class Repairer {
 public:
  Repairer(NodeEndpoint node, std::string root, Strings flags, Lifecycle& lifecycle,
           std::function<void()> ask_for_scan)
      : node_(std::move(node)),
        root_(std::move(root)),
        flags_(std::move(flags)),
        ask_for_scan_(std::move(ask_for_scan)),
        shared_(lifecycle) {}

  // A scan that overlaps a repair is ignored, since it shows a step half made.
  void take_scan(RepairReport report, Clock::time_point start);
  [[nodiscard]] RepairReport report() const;
  // Until the daemon stops.
  void keep_repairing();

 private:
  struct Progress {
    RepairReport report;
    bool is_current = false;     // no repair has started since the report's scan did
    Clock::time_point last_end;  // of a repair; the largest time while one runs
    PlannedStep tried;
    std::string obstacle;  // to that step
  };

  [[nodiscard]] bool is_planned(const PlannedStep& step) const;
  // False if the watch has ended without it, or the plan has changed.
  [[nodiscard]] Result<bool> wait_for_grant(const PlannedStep& step) const;
  void repair(const PlannedStep& step);

  NodeEndpoint node_;
  std::string root_;
  Strings flags_;
  std::function<void()> ask_for_scan_;
  SharedState<Progress> shared_;
};

}  // namespace gpunode
