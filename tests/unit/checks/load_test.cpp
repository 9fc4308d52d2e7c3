#include <gtest/gtest.h>

#include <map>
#include <set>

#include "checks/load/load_verdicts.h"
#include "checks/load/pulses.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

TEST(LoadTimeline, StaysBoundedAndKeepsItsExtremesAndPhases) {
  constexpr int kSamples = 160'000;  // twelve hours
  Timeline timeline;
  for (int at = 0; at < kSamples; ++at) {
    timeline.add({.seconds = at * 0.27, .is_pulsed = at >= 100'001, .celsius = at == 777 ? 99 : 70});
    ASSERT_LE(timeline.points().size(), Timeline::kMostPoints);
  }
  EXPECT_GT(timeline.points().size(), Timeline::kMostPoints / 3);
  EXPECT_EQ(timeline.overall(Quantity::celsius).high, 99);
  EXPECT_EQ(timeline.overall(Quantity::celsius).count, kSamples);
  uint64_t steady = 0;
  for (const Timeline::Point& point : timeline.points()) steady += point.is_pulsed ? 0 : point.samples;
  EXPECT_EQ(steady, 100'001);
}

TEST(LoadPulses, AreTheSameForWorkersThatBeginAtDifferentTimes) {
  using std::chrono::milliseconds;
  std::map<Clock::time_point, Clock::time_point> starts;  // by the pulse's end
  std::set<Clock::duration> lengths;
  for (Pulse pulse = next_pulse({}); starts.size() < 100; pulse = next_pulse(pulse.off)) {
    starts[pulse.off] = pulse.on;
    lengths.insert(pulse.off - pulse.on);
  }
  EXPECT_EQ(lengths, (std::set<Clock::duration>{milliseconds(50), milliseconds(250), milliseconds(1000)}));
  for (Clock::time_point time; time < starts.rbegin()->first; time += milliseconds(37))
    EXPECT_EQ(next_pulse(time).on, starts.upper_bound(time)->second);
}

TEST(LoadSag, IsALastingFallAndNotWarmingUpOrOneDip) {
  const auto sag = [](double (*rate)(int)) {
    Timeline timeline;
    for (int at = 0; at < 200; ++at) timeline.add({.is_pulsed = at >= 150, .teraflops = rate(at)});
    return describe_sag(timeline);
  };
  EXPECT_EQ(sag([](int at) { return at < 90 ? 500.0 : 350.0; }), "its speed sagged from 500 to 350 TFLOP/s");
  EXPECT_EQ(sag([](int at) { return 500 - at / 3.0; }), "");
  EXPECT_EQ(sag([](int at) { return at == 70 || at >= 150 ? 100.0 : 500.0; }), "");
}

TEST(LoadThrottling, ABurnInAllowsLessThanCompute) {
  const auto status = [](const char* test, const char* model, uint64_t reason, int of_hundred) {
    StepResult measured{.step = {.test = test, .gpus = {{.model = model}}}};
    for (int at = 0; at < 100; ++at) measured.timeline.add({.clock_reasons = at < of_hundred ? reason : 4});
    judge_load(measured);
    return measured.outcome.status;
  };
  EXPECT_EQ(status("burn-in", "H100", nvml::kReasonPowerBrake, 2), CheckStatus::failed);
  EXPECT_EQ(status("burn-in", "H100", nvml::kReasonPowerBrake, 1), CheckStatus::passed);
  EXPECT_EQ(status("compute", "H100", nvml::kReasonPowerBrake, 20), CheckStatus::passed);
  EXPECT_EQ(status("burn-in", "H100", nvml::kReasonSoftwareThermal, 20), CheckStatus::failed);
  EXPECT_EQ(status("burn-in", "GeForce RTX 4090", nvml::kReasonSoftwareThermal, 90), CheckStatus::passed);
}

}  // namespace
}  // namespace gpunode
