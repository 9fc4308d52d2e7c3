#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/report.h"
#include "knowledge/policy.h"

namespace gpunode {

// Builds the finding for one fault of one subject.
class Draft {
 public:
  Draft(std::string_view id, std::string subject, std::string summary);

  Draft& as(Severity severity);
  // These override the catalog for this one subject.
  Draft& as(Impact impact);
  Draft& as(Stops stops);
  Draft& as(Layer layer);
  // Any user could have written the evidence. So it is a warning, whatever the policy says.
  Draft& unverified();
  // A cure of reset or reboot follows the typed steps by itself.
  Draft& cured_by(Cure cure);
  Draft& seen(std::string source, std::string observed);
  Draft& note(std::string text);
  // Text from outside goes into a command through shell_word() only.
  Draft& fix(std::string text, std::string command = "");
  Draft& fix(std::string text, const Action& action);
  Draft& fix(const FixStep& step);
  // Adds the catalog's steps. A draft with no steps of its own gets them anyway.
  Draft& usual_fix();
  // Fills <blank> in the steps so far, or in the catalog's if there are none yet. The value is quoted.
  Draft& fill(std::string_view blank, std::string_view value);

  // The fault was confined to this MIG instance of the GPU.
  Draft& on_instance(std::optional<unsigned> gpu_instance);

  [[nodiscard]] const Finding& so_far() const { return finding_; }
  [[nodiscard]] Finding finish(const Policy& policy = {}) const;

 private:
  Finding finding_;
  bool is_unverified_ = false;
};

// Collects the findings and gaps that the rules raise.
class Findings {
 public:
  // An empty subject stands for the whole node.
  Draft& raise(std::string_view id, std::string subject, std::string summary);
  void unchecked(std::string area, std::string reason);
  template <class T>
  void unchecked_if_unreadable(std::string area, const Fact<T>& fact) {
    if (fact.is_unreadable()) unchecked(std::move(area), fact.reason());
  }

  // Whether an earlier rule has raised a finding that passes the test.
  template <class Test>
  [[nodiscard]] bool any(const Test& test) const {
    return std::ranges::any_of(drafts_, test, &Draft::so_far);
  }

  [[nodiscard]] std::vector<Finding> finish(const Policy& policy = {}) const;
  [[nodiscard]] const Gaps& gaps() const { return gaps_; }

 private:
  std::deque<Draft> drafts_;  // a deque keeps the references that raise() gave out
  Gaps gaps_;
};

// Gives the root causes, the gravest first, with the subjects of one id and severity merged. In `findings` it
// sets each root_cause, and moves the roots to the front.
std::vector<Finding> rank(std::vector<Finding>& findings);

}  // namespace gpunode
