#include "driver/driver_watch.h"

#include <gtest/gtest.h>

namespace gpunode {
namespace {

using namespace std::chrono_literals;

// A worker whose calls take as long as the test says, on a clock of its own.
class ScriptedWorker {
 public:
  explicit ScriptedWorker(const DriverLimits& limits) : watch_({}, limits, [this] { return now_; }) {}

  // False if the watch gives up first.
  bool call(const char* name, Clock::duration time, std::optional<unsigned> gpu = std::nullopt) {
    watch_.take({.gpu = gpu, .call = name});
    const Clock::time_point returns = now_ + time;
    now_ = std::min(returns, watch_.deadline());
    return now_ == returns;
  }
  bool start(unsigned gpus, Clock::duration time = 1ms) {
    if (!call("nvmlInit_v2", time)) return false;
    watch_.take({.state = DriverState{.not_asked = "", .count = gpus}});
    return true;
  }
  void finish(unsigned gpu) { watch_.take({.gpu = gpu, .data = Gpu{.index = gpu}, .done = true}); }

  [[nodiscard]] DriverState end_as(Ending::Kind kind = Ending::Kind::late) const {
    return watch_.conclude({.kind = kind});
  }
  [[nodiscard]] const DriverWatch& watch() const { return watch_; }

 private:
  Clock::time_point now_ = Clock::now();
  DriverWatch watch_;
};

std::string_view kind_of(const std::optional<DriverFault>& fault) {
  return fault ? name_of(fault->kind) : "none";
}
DriverLimits timeout_of(Clock::duration time) { return DriverLimits::until(Clock::now() + time); }

TEST(DriverWatch, NvmlAndCudaEachGetFortySecondsToStart) {
  ScriptedWorker worker({});
  ASSERT_TRUE(worker.start(1, 39s));
  worker.finish(0);
  EXPECT_TRUE(worker.call("cuInit", 39s));
}

TEST(DriverWatch, AStartThatTakesLongerIsAHang) {
  ScriptedWorker nvml({});
  ASSERT_FALSE(nvml.start(1, 1h));
  EXPECT_EQ(kind_of(nvml.end_as().fault), "hung");
  EXPECT_EQ(nvml.end_as().fault.value_or(DriverFault()).silent_seconds, 40);

  ScriptedWorker cuda({});
  ASSERT_TRUE(cuda.start(1));
  cuda.finish(0);
  ASSERT_FALSE(cuda.call("cuInit", 1h));
  EXPECT_EQ(kind_of(cuda.end_as().cuda_fault), "hung");
  EXPECT_TRUE(cuda.end_as().answered());
}

TEST(DriverWatch, AShortTimeoutCannotShowThatTheStartHangs) {
  for (const auto& [timeout, kind] : {std::pair(10s, "unfinished"), std::pair(60s, "hung")}) {
    ScriptedWorker worker(timeout_of(timeout));
    ASSERT_FALSE(worker.start(1, 1h));
    EXPECT_EQ(kind_of(worker.end_as().fault), kind);
  }
}

TEST(DriverWatch, ALongTimeoutIsWaitedOut) { EXPECT_TRUE(ScriptedWorker(timeout_of(120s)).start(1, 100s)); }

TEST(DriverWatch, ADriverThatKeepsAnsweringIsNeverHung) {
  for (const DriverLimits& limits : {DriverLimits(), timeout_of(1s), timeout_of(10s), timeout_of(100s)}) {
    for (const Clock::duration each : {200ms, 700ms, 9000ms, 35000ms}) {
      ScriptedWorker worker(limits);
      if (worker.call("nvmlSystemGetDriverVersion", each) && worker.start(1)) {
        while (worker.call("nvmlDeviceGetName", each, 0)) continue;
      }
      const std::vector<DriverFault> faults = worker.end_as().faults();
      ASSERT_EQ(faults.size(), 1U);
      EXPECT_EQ(faults.front().kind, FaultKind::unfinished);
    }
  }
}

TEST(DriverWatch, OneSilentGpuIsHungAndTheOtherKeepsItsData) {
  for (const DriverLimits& limits : {DriverLimits(), timeout_of(2s)}) {
    ScriptedWorker worker(limits);
    ASSERT_TRUE(worker.start(2));
    worker.finish(0);
    ASSERT_FALSE(worker.call("nvmlDeviceGetName", 1h, 1));
    const DriverState state = worker.end_as();
    EXPECT_EQ(kind_of(state.gpus.at(0).fault), "none");
    EXPECT_EQ(kind_of(state.gpus.at(1).fault), "hung");
    EXPECT_FALSE(worker.watch().leaves_culprit_open({.kind = Ending::Kind::late}));
  }
}

TEST(DriverWatch, AWorkerThatFailsByItselfBlamesNoGpu) {
  ScriptedWorker worker({});
  ASSERT_TRUE(worker.start(1));
  ASSERT_TRUE(worker.call("nvmlDeviceGetName", 1ms, 0));
  EXPECT_EQ(kind_of(worker.end_as(Ending::Kind::failed).gpus.at(0).fault), "unfinished");
  EXPECT_EQ(kind_of(worker.end_as(Ending::Kind::crashed).gpus.at(0).fault), "crashed");
}

TEST(DriverWatch, ASlowShutdownIsNeitherWaitedForNorAFault) {
  ScriptedWorker worker({});
  ASSERT_TRUE(worker.start(1));
  worker.finish(0);
  EXPECT_FALSE(worker.call("nvmlShutdown", 10s));
  EXPECT_TRUE(worker.end_as().faults().empty());
}

}  // namespace
}  // namespace gpunode
