#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "base/worker.h"
#include "checks/steps.h"

namespace gpunode {

// Runs steps in workers, and turns a worker's silence or death into the result of the step that it was in.
// A GPU on which a worker ended early takes part in no later step.
class Supervisor {
 public:
  // `order` is what all workers share. `on_step` hears of each step as it begins, and how many have ended.
  Supervisor(WorkOrder order, Clock::time_point deadline, std::function<void(const Step&, size_t)> on_step);

  // Call these before run().
  void stop_on(const Interruption* interruption) { interruption_ = interruption; }
  void on_sample(std::function<void(const Step&, const LoadSample&)> hear) { on_sample_ = std::move(hear); }

  // One after another. Safe in several threads.
  void run(std::vector<Step> steps);
  [[nodiscard]] std::vector<StepResult> results() const { return results_; }

 private:
  // Returns those that it did not reach.
  std::vector<Step> run_in_one_worker(const std::vector<Step>& steps);
  void drop_hopeless(std::vector<Step>& steps);
  void begin(const Step& step);
  void record(StepResult result, bool ended_worker);

  WorkOrder order_;
  Clock::time_point deadline_;
  Clock::duration patience_with_gpu_;
  std::function<void(const Step&, size_t)> on_step_;
  std::function<void(const Step&, const LoadSample&)> on_sample_;
  const Interruption* interruption_ = nullptr;
  std::mutex guard_;
  std::vector<StepResult> results_;
  std::map<std::string, std::string> lost_;  // by UUID: why it is tested no further
};

}  // namespace gpunode
