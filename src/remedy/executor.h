#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "configure/node_files.h"
#include "knowledge/action.h"
#include "remedy/change.h"
#include "remedy/repair_journal.h"

// Makes the steps of a repair, with a dry run, the node's lock, a journal and limits. See docs/fix.md.
namespace gpunode {

// How often an action may run on one target. Every attempt counts, whatever its result.
struct ActionLimit {
  ActionKind kind{};
  size_t most = 1;
  std::optional<std::chrono::seconds> period;  // none means in each boot
  // For a limit of once in each boot: a file in /run that is used in place of the journal. It works where
  // /var/lib is read-only, and an operator can remove it to allow another attempt.
  std::string marker;
};

constexpr const char* kRestartedMarker = "/run/gpunode/engine-restarted";

struct ExecutorSettings {
  bool dry_run = false;
  bool keeps_journal = true;  // cleanup removes the journal's directory
  Seconds time_limit{600};    // no step starts after it
  std::vector<ActionLimit> limits = {{.kind = ActionKind::restart_unit, .marker = kRestartedMarker}};
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
  std::function<Clock::time_point()> now = Clock::now;
  std::function<std::chrono::system_clock::time_point()> wall_time = std::chrono::system_clock::now;
  std::function<Result<UniqueFd>(const Host&)> lock = lock_node;
};

enum class StepStatus : uint8_t {
  unchanged,  // there was nothing to change
  proposed,   // a dry run would have made it
  made,
  failed,
  unknown,     // it was started, and may or may not have been made
  blocked,     // it cannot be made on the node as it is
  over_limit,  // its limit is used up, or cannot be enforced
  stopped,     // the run had ended: for the lock, the time limit or an unknown result
};

constexpr auto names_of(StepStatus /*tag*/) {
  return std::to_array<std::string_view>(
      {"unchanged", "proposed", "made", "failed", "unknown", "blocked", "over-limit", "stopped"});
}

struct StepOutcome {
  StepStatus status = StepStatus::unchanged;
  std::string error;  // empty for the first three
  std::string summary;
  std::optional<Plan> edit;
};

// One run of steps. It takes the lock for the first step that may change something, and holds it until it is
// destroyed.
class Executor {
 public:
  Executor(const Host& host, ExecutorSettings settings)
      : host_(&host),
        settings_(std::move(settings)),
        deadline_(settings_.now() + to_duration(settings_.time_limit)) {}

  // `findings` are the ids that call for the action, for the journal.
  StepOutcome run(const Action& action, const ChangeFinder& find_change, const Strings& findings = {});
  // Fails if the action may not be attempted now. run() checks this too.
  [[nodiscard]] Result<void> check_limit(const Action& action) const;

 private:
  [[nodiscard]] const ActionLimit* limit_of(std::string_view action) const;
  [[nodiscard]] RepairRecord record_of(const Action& action, const Strings& findings) const;
  [[nodiscard]] Result<void> record_intent(const RepairRecord& step, RepairRecords& journal) const;
  StepOutcome make(const RepairRecord& step, const NodeChange& change);
  void warn_of_journal(const Error& error);

  const Host* host_;
  ExecutorSettings settings_;
  Clock::time_point deadline_;
  std::optional<UniqueFd> lock_;
  std::string stop_reason_;
  bool has_warned_ = false;
};

}  // namespace gpunode
