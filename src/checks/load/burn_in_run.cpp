#include "checks/load/burn_in_run.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeBetweenLogReadings{30};

// "steady load, 12 min left, up to 71 C, 5480 W"
CheckProgress progress_of_load(const std::map<unsigned, LoadSample>& latest, double duration) {
  LoadSample furthest;
  double celsius = 0;
  double watts = 0;
  for (const auto& [index, sample] : latest) {
    if (sample.seconds > furthest.seconds) furthest = sample;
    celsius = std::max(celsius, sample.celsius.value_or(0));
    watts += sample.watts.value_or(0);
  }
  std::string text = fmt::format("{} load, {} left", furthest.is_pulsed ? "pulsed" : "steady",
                                 format_duration(std::llround(duration - furthest.seconds)));
  if (celsius > 0) text += fmt::format(", up to {:.0f} C", celsius);
  if (watts > 0) text += fmt::format(", {:.0f} W", watts);
  return {.activity = text,
          .done = static_cast<size_t>(100 * std::min(furthest.seconds / duration, 1.0)),
          .total = 100,
          .is_burn_in = true};
}

}  // namespace

void run_burn_in(const CheckRequest& request, const std::vector<Step>& steps, Supervisor& supervisor,
                 const std::function<void()>& follow_log) {
  if (!request.burn_in) return;
  if (request.on_progress) {
    supervisor.on_sample(
        [&request, duration = request.burn_in->count(), latest = std::map<unsigned, LoadSample>()](
            const Step& step, const LoadSample& sample) mutable {
          latest[step.gpus.front().index] = sample;
          request.on_progress(progress_of_load(latest, duration));
        });
  }
  std::mutex guard;
  std::condition_variable ended;
  size_t running = steps.size();
  std::vector<std::jthread> threads;
  threads.reserve(steps.size());
  for (const Step& step : steps) {
    threads.emplace_back([&] {
      supervisor.run({step});
      const std::scoped_lock lock(guard);
      --running;
      ended.notify_one();
    });
  }
  std::unique_lock lock(guard);
  while (!ended.wait_for(lock, kTimeBetweenLogReadings, [&] { return running == 0; })) follow_log();
}

}  // namespace gpunode
