#include "fleet/roll_call.h"

#include <algorithm>

#include "base/format.h"
#include "fleet/host_range.h"

namespace gpunode {
namespace {

bool is_task(std::string_view label) { return to_unsigned(label).has_value(); }

// Returns "" for an IP address, which has dots but no domain.
std::string_view domain_of(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos || dot == 0 || contains(name, "/")) return {};
  return name.find_first_not_of("0123456789.") == std::string_view::npos ? "" : name.substr(dot);
}

// Treats gpu1.ml.example and gpu1 as one node, unless the answers have more than one domain.
void drop_shared_domain(std::vector<NodeAnswer>& answers) {
  std::string shared;
  for (const NodeAnswer& answer : answers) {
    const std::string_view domain = domain_of(answer.node);
    if (shared.empty()) shared = domain;
    if (!domain.empty() && domain != shared) return;
  }
  for (NodeAnswer& answer : answers) answer.node.resize(answer.node.size() - domain_of(answer.node).size());
}

}  // namespace

void RollCall::add_answer(const std::string& label, NodeAnswer answer) {
  if (is_task(label)) {
    answers_of_task_[label].push_back(answers_.size());
    if (answer.node.empty()) answer.node = "task-" + label;
  } else if (!label.empty()) {
    // Prefer the label, which is the name that the operator uses. A pod's name is not its node's, though.
    if (answer.node.empty() || !label.starts_with("pod/")) answer.node = label;
    answered_.insert(label);
  }
  answers_.push_back(std::move(answer));
}

Result<void> RollCall::add_network_result(const std::string& label, const Tree& document) {
  constexpr size_t kMostResults = 16;
  if (network_results_.size() == kMostResults)
    return fail(fmt::format("only {} results of `check network` are read at once", kMostResults));
  std::vector<NodeAnswer> answers;
  Result<NetworkResult> result = read_network_result(document, answers);
  if (!result) return fail(result.error());
  network_results_.push_back(std::move(*result));
  for (NodeAnswer& answer : answers) answers_.push_back(std::move(answer));
  // Its progress lines do not make the label a node that did not answer.
  if (is_task(label)) {
    answers_of_task_.try_emplace(label);
  } else {
    answered_.insert(label);
  }
  return {};
}

void RollCall::add_reason(const std::string& label, std::string_view text, Priority priority) {
  constexpr size_t kLongestReason = 200;
  const auto known = reasons_.find(label);
  if (known == reasons_.end() || priority > known->second.priority)
    reasons_[label] = {.text = shorten(trim(text), kLongestReason), .priority = priority};
}

void RollCall::set_task_host(const std::string& task, const std::string& host) { host_of_task_[task] = host; }

void RollCall::end_input() {
  for (const auto& [task, places] : answers_of_task_) {
    reasons_.erase(task);
    const auto host = host_of_task_.find(task);
    if (host == host_of_task_.end()) continue;
    for (const size_t place : places) answers_[place].node = host->second;
  }
  // Task numbers come first in the map, since digits sort before letters.
  for (auto at = reasons_.begin(); at != reasons_.end() && at->first < "A";) {
    const auto here = at++;
    if (!is_task(here->first)) continue;
    const auto host = host_of_task_.find(here->first);
    add_reason(host == host_of_task_.end() ? "task-" + here->first : host->second, here->second.text,
               here->second.priority);
    reasons_.erase(here);
  }
  answers_of_task_.clear();
  host_of_task_.clear();
}

std::vector<NodeAnswer> RollCall::finish() {
  for (auto& [label, reason] : reasons_) {
    if (!answered_.contains(label)) answers_.push_back({.node = label, .reason = std::move(reason.text)});
  }
  drop_shared_domain(answers_);
  std::ranges::stable_sort(answers_, host_comes_before, &NodeAnswer::node);
  std::vector<NodeAnswer> nodes;
  for (NodeAnswer& answer : answers_) {
    if (!nodes.empty() && nodes.back().node == answer.node) {
      merge_answer(std::move(answer), nodes.back());
    } else {
      nodes.push_back(std::move(answer));
    }
  }
  *this = {};
  return nodes;
}

}  // namespace gpunode
