#pragma once

#include "slurm/request.h"
#include "snapshot/collect.h"

namespace gpunode {

// A hook's looks at the node and its tests, within the hook's time.
class HookScan {
 public:
  // Takes the first look.
  explicit HookScan(SlurmRequest asked);

  void look();
  // None stands for all.
  void test(const Strings& gpus);

  [[nodiscard]] Seconds time_left() const;
  [[nodiscard]] bool can_look_again() const;
  // What a hook needs to tell a hung driver from a slow one.
  [[nodiscard]] Seconds time_to_wait_out_silence() const;
  // The outcome, if no fault was found and nothing is done to the node.
  [[nodiscard]] SlurmOutcome without_fault() const;

  SlurmRequest request;
  NodeEvidence evidence;
  bool is_held = false;  // the node was seen to have gpunode's drain

 private:
  [[nodiscard]] CollectRequest patient_look() const;

  Clock::time_point start_ = Clock::now();
  Seconds time_of_a_look_{};
};

}  // namespace gpunode
