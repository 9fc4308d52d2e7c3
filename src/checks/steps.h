#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "checks/check.h"
#include "driver/driver_events.h"

// What passes between `check` and the workers that run CUDA.
namespace gpunode {

constexpr std::string_view kCheckJob = "check";

// A GPU or a MIG instance.
struct TestedGpu {
  unsigned index = 0;
  std::string uuid, address, model;
  std::optional<unsigned> gpu_instance;  // only with MIG
  std::optional<unsigned> slot_width, numa_node;
  bool is_shared = false;  // with someone else's processes
  GPUNODE_FIELDS(index, uuid, address, model, gpu_instance, slot_width, numa_node, is_shared)

  [[nodiscard]] CheckedGpu as_checked() const { return {index, uuid, address, model}; }
};

// What gives one CheckResult.
struct Step {
  std::string test, part;
  std::vector<TestedGpu> gpus;
  GPUNODE_FIELDS(test, part, gpus)
};

// How much work a level asks for.
struct Effort {
  unsigned memory_patterns = 0, timings = 0, compute_seconds = 0;
  uint64_t smallest_message = 0, largest_message = 0;
  unsigned message_factor = 2;
  double burn_in_seconds = 0;
  GPUNODE_FIELDS(memory_patterns, timings, compute_seconds, smallest_message, largest_message, message_factor,
                 burn_in_seconds)
};

struct WorkOrder {
  std::string root;
  SessionRequest session;
  std::string nccl;  // under that root
  Strings nccl_settings;
  bool virtual_machine = false;
  Effort effort;
  std::vector<Step> steps;
  GPUNODE_FIELDS(root, session, nccl, nccl_settings, virtual_machine, effort, steps)
};

// What a step found, before its speeds are judged.
struct Outcome {
  CheckStatus status = CheckStatus::passed;
  std::string reason;
  std::vector<Figure> figures;
  Strings traits;                 // what decides its speeds beside the model: "PCIe 5.0 x16"
  bool is_like_siblings = false;  // the node's other GPUs with these traits should be about as fast
  std::optional<double> peak;     // of the memory or link, where a healthy one must come near it
  GPUNODE_FIELDS(status, reason, figures, traits, is_like_siblings, peak)
};

struct CheckReply {
  std::optional<DriverEvent> driver;
  std::optional<uint64_t> link_bytes;  // the announced call waits for GPU work, with so much of it on a link
  std::optional<Outcome> outcome;      // of the present step
  bool gave_up = false;
  std::optional<LoadSample> sample;
  GPUNODE_FIELDS(driver, link_bytes, outcome, gave_up, sample)
};

struct StepResult {
  Step step;
  Outcome outcome;
  Timeline timeline;
};

// The results' reasons and the report's name GPUs like this: "GPU 3", "GPU 0 to GPU 1", "GPUs 0, 1, 2".
std::string name_gpus(const CheckResult& result);
// "3012", "48.3", "0.25"
std::string format_figure(double value);
const Figure* find_figure(const std::vector<Figure>& figures, std::string_view name);

}  // namespace gpunode
