#include <algorithm>
#include <thread>

#include "base/debug.h"
#include "base/format.h"
#include "driver/driver_job.h"
#include "driver/driver_watch.h"

namespace gpunode {
namespace {

struct Attempt {
  DriverState state;
  std::vector<unsigned> suspects;  // GPUs that did not finish, perhaps only because of another GPU
};

Attempt query_in_one_worker(const std::string& root, const DriverRequest& request,
                            const DriverLimits& limits) {
  DriverWatch watch(request.session, limits);
  DriverReply reply;
  const Ending ending = call_worker({.job = kDriverJob,
                                     .root = root,
                                     .deadline = [&] { return watch.deadline(); },
                                     .keep_environment = false,
                                     .exclusive_key = std::string(kDriverKey)},
                                    request, reply, [&] {
                                      if (reply.driver) watch.take(*reply.driver);
                                    });
  DriverState state = watch.conclude(ending);
  for (const unsigned gpu : watch.pending_gpus()) {
    if (const std::optional<DriverFault>& fault = state.gpus.at(gpu).fault)
      debug(fmt::format("GPU {}: {}", gpu, describe(*fault)));
  }
  return {.state = std::move(state),
          .suspects = watch.leaves_culprit_open(ending) ? watch.pending_gpus() : std::vector<unsigned>()};
}

void retry_alone(const std::string& root, DriverRequest request, DriverLimits limits, Gpu& gpu) {
  const DriverFault first = gpu.fault.value_or(DriverFault());
  request.session.only = {gpu.index};
  request.start_cuda = request.await_fabric = false;
  limits.on_wait = nullptr;
  if (first.kind == FaultKind::hung) limits = limits.for_second_attempt();
  const DriverState again = query_in_one_worker(root, request, limits).state;
  if (gpu.index >= again.gpus.size()) return;
  Gpu alone = again.gpus[gpu.index];
  const bool is_still_silent = alone.fault && alone.fault->is_silence() && alone.fault->call == first.call;
  if (first.kind == FaultKind::hung && is_still_silent) alone.fault = first;
  gpu = std::move(alone);
}

}  // namespace

SessionRequest session_for(const DriverFiles& files) {
  return {.nvml = files.nvml, .cuda = files.cuda_version == files.nvml_version ? files.cuda : ""};
}

DriverState query_driver(const std::string& root, const DriverRequest& request, const DriverLimits& limits) {
  Attempt together = query_in_one_worker(root, request, limits);
  if (Clock::now() < limits.end) {
    std::vector<std::jthread> threads;
    threads.reserve(together.suspects.size());
    for (const unsigned gpu : together.suspects)
      threads.emplace_back(retry_alone, root, request, limits, std::ref(together.state.gpus.at(gpu)));
  }
  if (limits.on_wait) limits.on_wait("");
  return std::move(together.state);
}

}  // namespace gpunode
