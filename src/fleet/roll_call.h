#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fleet/network_result.h"

namespace gpunode {

// Collects the nodes' answers, and a reason for each node that gave none. A label is a host name, an srun
// task number, or "pod/NAME".
class RollCall {
 public:
  // Of several reasons why a node did not answer, the most informative is kept. The least comes first.
  enum class Priority : uint8_t { expected, warning, exit_status, host_message, bad_answer };

  void add_answer(const std::string& label, NodeAnswer answer);
  // The label is only that of the run's rank 0, so the result's own names hold.
  [[nodiscard]] Result<void> add_network_result(const std::string& label, const Tree& document);
  // Records a reason, which is reported only if no answer arrives under this label.
  void add_reason(const std::string& label, std::string_view text, Priority priority);
  void set_task_host(const std::string& task, const std::string& host);
  // Resolves task numbers to hosts, since they are valid only within one input.
  void end_input();
  [[nodiscard]] size_t size() const { return answers_.size() + reasons_.size(); }

  std::vector<NetworkResult> take_network_results() { return std::exchange(network_results_, {}); }
  // One entry for each node, in the order of their names.
  std::vector<NodeAnswer> finish();

 private:
  struct Reason {
    std::string text;
    Priority priority = Priority::expected;
  };

  std::vector<NodeAnswer> answers_;
  std::vector<NetworkResult> network_results_;
  std::map<std::string, Reason> reasons_;
  std::set<std::string> answered_;
  std::map<std::string, std::vector<size_t>> answers_of_task_;
  std::map<std::string, std::string> host_of_task_;
};

}  // namespace gpunode
