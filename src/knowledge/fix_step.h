#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "knowledge/action.h"
#include "knowledge/effect.h"

namespace gpunode {

// One step of a finding's advice.
struct FixStep {
  std::string text;
  std::string command;           // may be empty; blanks to fill in are written <like-this>
  std::optional<Action> action;  // set through step_for(), which renders the command from it
  bool is_remote = false;        // the command needs no shell on the node, as kubectl does not
  bool needs_decision = false;   // only a person can tell whether the action is right for this node
  bool operator==(const FixStep&) const = default;
};

inline FixStep step_for(std::string text, const Action& action) {
  const auto* drain = std::get_if<action::Drain>(&action);
  const auto* reboot = std::get_if<action::Reboot>(&action);
  return {.text = std::move(text),
          .command = command_of(action),
          .action = action,
          .is_remote = (drain != nullptr && drain->scheduler == action::Scheduler::kubernetes) ||
                       (reboot != nullptr && reboot->is_talos)};
}

// A reboot if the steps have one, else a reset if they have one.
inline std::optional<Cure> disruptive_cure_in(const std::vector<FixStep>& steps) {
  std::optional<Cure> cure;
  for (const FixStep& step : steps) {
    if (!step.action) continue;
    if (kind_of(*step.action) == ActionKind::reboot) return Cure::reboot;
    if (kind_of(*step.action) == ActionKind::reset) cure = Cure::reset;
  }
  return cure;
}

}  // namespace gpunode
