#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/report.h"

// Sorts a report's advice into what `doctor --fix` makes and what it leaves. No step is dropped.
namespace gpunode {

enum class LeftBecause : uint8_t { manual, disruptive, needs_decision, in_container, blocked, already_done };
constexpr auto names_of(LeftBecause /*tag*/) {
  return std::to_array<std::string_view>(
      {"manual", "disruptive", "needs-decision", "in-container", "blocked", "already-done"});
}

struct AdvisedStep {
  std::string finding;  // its id
  FixStep step;
};

struct LeftStep {
  AdvisedStep advice;
  LeftBecause reason = LeftBecause::manual;
  std::string detail;  // what blocks it
};

// One action, with every step of advice that asks for it.
struct FixTask {
  Action action;
  std::vector<AdvisedStep> advice;

  [[nodiscard]] Strings findings() const;
};

struct FixPlan {
  std::vector<FixTask> tasks;  // in the order to make them
  std::vector<LeftStep> left;
};

// A pure function. `in_container` means that the findings are from a container's files, not the node's.
FixPlan plan_fixes(const std::vector<Finding>& findings, bool in_container);

}  // namespace gpunode
