#pragma once

#include <string>
#include <vector>

#include "base/fields.h"
#include "base/text.h"

namespace gpunode {

// The id of the notice that withdraws working GPUs because their CDI spec or device files are not right.
constexpr std::string_view kNotPrepared = "gpus-not-prepared";

struct AffectedPod {
  std::string pod_namespace, name, uid;
  bool operator==(const AffectedPod&) const = default;
  GPUNODE_FIELDS(pod_namespace, name, uid)
};

// An error or a warning, worded for the log, the node's condition and its events.
struct Notice {
  std::string id, text;
  bool is_error = true, is_of_node = true;  // else only a workload is affected
  Strings subjects;
  Strings withdraws;  // GPUs, by address
  std::vector<AffectedPod> pods;
  GPUNODE_FIELDS(id, text, is_error, is_of_node, subjects, withdraws, pods)

  [[nodiscard]] std::string key() const { return id + " " + join(subjects); }
};
using Notices = std::vector<Notice>;

}  // namespace gpunode
