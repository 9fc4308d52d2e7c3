#pragma once

#include <cstdint>
#include <optional>

#include "fleet/kubectl/network_job/manifests.h"

namespace gpunode {

// `held` has its node and its images, and waits for the Secret.
enum class RankStage : uint8_t { starting, cannot_pull, held, running, ended };

struct RankPod {
  std::string name, node, address;
  bool is_first = false;  // rank 0
  RankStage stage = RankStage::starting;
  std::string problem;               // why it does not go on, in the cluster's words
  std::optional<int64_t> exit_code;  // of gpunode
};

// `scope` are kubectl's flags that choose the pods.
[[nodiscard]] Result<std::vector<RankPod>> list_rank_pods(const Kubectl& kubectl, Strings scope);

}  // namespace gpunode
