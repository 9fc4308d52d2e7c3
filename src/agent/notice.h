#pragma once

#include <string>
#include <vector>

#include "base/fields.h"
#include "base/text.h"
#include "kube/events.h"

namespace gpunode {

// The id of the notice that withdraws working GPUs because their CDI spec or device files are not right.
constexpr std::string_view kNotPrepared = "gpus-not-prepared";

// The API server takes no longer message for an event.
constexpr size_t kLongestNotice = 1000;

// An error or a warning, worded for the log, the node's condition and its events.
struct Notice {
  std::string id, text;
  bool is_error = true, is_of_node = true;  // else only a workload is affected
  Strings subjects;
  Strings withdraws;  // GPUs, by address
  std::vector<AffectedPod> pods;
  GPUNODE_FIELDS(id, text, is_error, is_of_node, subjects, withdraws, pods)

  [[nodiscard]] bool is_fault_of_node() const { return is_error && is_of_node; }
  [[nodiscard]] std::string key() const { return id + " " + join(subjects); }
};
using Notices = std::vector<Notice>;

}  // namespace gpunode
