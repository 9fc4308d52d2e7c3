#pragma once

#include <vector>

#include "checks/steps.h"

namespace gpunode {

struct TestPlan {
  // Lists of steps that run beside each other, each in order: a GPU's own work disturbs no other GPU.
  std::vector<std::vector<Step>> side_by_side;
  // Then these lists one after another: GPUs share PCIe uplinks, the host's memory and the fabric.
  std::vector<std::vector<Step>> alone;
  std::vector<Step> burn_in;  // last, and all at once
  std::vector<StepResult> left_out;

  [[nodiscard]] size_t step_count() const;
};

Effort effort_of(const CheckRequest& request);
// `nccl_problem` is why NCCL cannot be loaded, or "".
TestPlan plan_tests(const CheckRequest& request, const std::vector<TestedGpu>& gpus,
                    const std::string& nccl_problem);

}  // namespace gpunode
