#include "checks/plan.h"

#include <array>
#include <map>
#include <tuple>

namespace gpunode {
namespace {

bool is_wanted(const CheckRequest& request, std::string_view test) {
  return request.tests.empty() || has(request.tests, test);
}

void plan_own_work(const CheckRequest& request, const std::vector<TestedGpu>& gpus, TestPlan& plan) {
  for (const TestedGpu& gpu : gpus) {
    std::vector<Step> steps;
    // The driver wipes freed memory in the background, so nothing of the GPU's own is timed after `memory`.
    for (const std::string& test : Strings{"cuda", "bandwidth", "compute", "memory"}) {
      if (is_wanted(request, test)) steps.push_back({test, test == "bandwidth" ? "device" : "", {gpu}});
    }
    if (steps.empty()) continue;
    // The compute instances of one MIG GPU instance share its memory.
    bool shares_memory = false;
    for (const std::vector<Step>& other : plan.side_by_side) {
      const TestedGpu& neighbour = other.front().gpus.front();
      shares_memory |= neighbour.index == gpu.index && neighbour.gpu_instance == gpu.gpu_instance;
    }
    (shares_memory ? plan.alone : plan.side_by_side).push_back(std::move(steps));
  }
}

// `quick` goes round a ring, in which each GPU sends once and receives once.
void add_peer_steps(CheckLevel level, const std::vector<TestedGpu>& gpus, std::vector<Step>& steps) {
  for (size_t from = 0; from < gpus.size(); ++from) {
    for (size_t to = 0; to < gpus.size(); ++to) {
      if (to != from && (level != CheckLevel::quick || to == (from + 1) % gpus.size()))
        steps.push_back({"bandwidth", "peer", {gpus[from], gpus[to]}});
    }
  }
}

}  // namespace

size_t TestPlan::step_count() const {
  size_t count = burn_in.size();
  for (const auto* lists : {&side_by_side, &alone}) {
    for (const std::vector<Step>& steps : *lists) count += steps.size();
  }
  return count;
}

Effort effort_of(const CheckRequest& request) {
  constexpr uint64_t kMiB = uint64_t{1} << 20U;
  constexpr std::array<Effort, 3> kEfforts = {{{.memory_patterns = 6,
                                                .timings = 5,
                                                .compute_seconds = 2,
                                                .smallest_message = kMiB,
                                                .largest_message = 256 * kMiB,
                                                .message_factor = 4},
                                               {.memory_patterns = 48,
                                                .timings = 10,
                                                .compute_seconds = 35,
                                                .smallest_message = kMiB,
                                                .largest_message = 2048 * kMiB},
                                               {.memory_patterns = 600,
                                                .timings = 30,
                                                .compute_seconds = 480,
                                                .smallest_message = kMiB,
                                                .largest_message = 8192 * kMiB}}};
  Effort effort = kEfforts.at(static_cast<size_t>(request.level));
  if (request.burn_in) effort.burn_in_seconds = request.burn_in->count();
  if (request.nccl_sizes) {
    std::tie(effort.smallest_message, effort.largest_message) = *request.nccl_sizes;
    effort.message_factor = 2;
  }
  return effort;
}

TestPlan plan_tests(const CheckRequest& request, const std::vector<TestedGpu>& gpus,
                    const std::string& nccl_problem) {
  TestPlan plan;
  plan_own_work(request, gpus, plan);
  for (const TestedGpu& gpu : gpus) {
    if (request.burn_in) plan.burn_in.push_back({std::string(kBurnInTest), "", {gpu}});
  }

  // A process can use only one MIG instance, and no other GPU beside it. A GPU's instances share its link.
  std::vector<TestedGpu> whole;
  std::map<unsigned, TestedGpu> first_instances;
  for (const TestedGpu& gpu : gpus) {
    if (gpu.gpu_instance) {
      first_instances.emplace(gpu.index, gpu);
    } else {
      whole.push_back(gpu);
    }
  }
  std::vector<Step> together;
  if (is_wanted(request, "bandwidth")) {
    for (const auto& [index, instance] : first_instances)
      plan.alone.push_back({{"bandwidth", "host", {instance}}});
    for (const TestedGpu& gpu : whole) together.push_back({"bandwidth", "host", {gpu}});
    add_peer_steps(request.level, whole, together);
  }
  if (is_wanted(request, "nccl") && !gpus.empty()) {
    const std::string problem = whole.empty() ? "NCCL does not work between MIG instances" : nccl_problem;
    if (problem.empty()) {
      together.push_back({"nccl", "", whole});
    } else {
      plan.left_out.push_back({{"nccl", "", gpus}, {.status = CheckStatus::skipped, .reason = problem}});
    }
  }
  // One GPU has nothing to wait for, and is spared a second start of the driver.
  if (gpus.size() == 1 && plan.side_by_side.size() == 1) {
    plan.side_by_side.front().insert(plan.side_by_side.front().end(), together.begin(), together.end());
  } else {
    plan.alone.push_back(std::move(together));
  }
  return plan;
}

}  // namespace gpunode
