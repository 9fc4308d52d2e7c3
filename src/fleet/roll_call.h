#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/answer.h"

namespace gpunode {

// Collects the nodes' answers, and a reason for each node that gave none. A label is a host name, an srun
// task number, or "pod/NAME".
class RollCall {
 public:
  // Of several reasons why a node did not answer, the most informative is kept. The least comes first.
  enum class Weight : uint8_t { expected, notice, exit_status, own_words, bad_answer };

  void add_answer(const std::string& label, NodeAnswer answer);
  // Records a reason, which is reported only if no answer arrives under this label.
  void add_remark(const std::string& label, std::string_view text, Weight weight);
  void place_task(const std::string& task, const std::string& host);
  // Resolves task numbers to hosts, since they are valid only within one input.
  void end_input();
  [[nodiscard]] size_t size() const { return answers_.size() + remarks_.size(); }

  // One entry for each node, in the order of their names.
  std::vector<NodeAnswer> finish();

 private:
  struct Remark {
    std::string text;
    Weight weight = Weight::expected;
  };

  std::vector<NodeAnswer> answers_;
  std::map<std::string, Remark> remarks_;
  std::set<std::string> answered_;
  std::map<std::string, std::vector<size_t>> answers_of_task_;
  std::map<std::string, std::string> host_of_task_;
};

}  // namespace gpunode
