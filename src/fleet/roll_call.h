#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/answer.h"

namespace gpunode {

// Who answered and who did not. A label is a host's name, an srun task's number, or "pod/NAME".
class RollCall {
 public:
  // How much a remark says about a silent node, least first.
  enum class Weight : uint8_t { expected, notice, exit_status, own_words, bad_answer };

  void add_answer(const std::string& label, NodeAnswer answer);
  // It becomes the reason if no answer ever comes under this label.
  void add_remark(const std::string& label, std::string_view text, Weight weight);
  void place_task(const std::string& task, const std::string& host);
  // Task numbers mean nothing outside the input that they came from.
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
