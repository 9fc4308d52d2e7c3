#include <gtest/gtest.h>

#include "agent/device_plugin/advertised_devices.h"
#include "agent/gpu_health_state.h"
#include "agent/node_status/event_deduplicator.h"

namespace gpunode {
namespace {

using namespace std::chrono_literals;

Notice fault_on(const std::string& gpu, const std::string& text = "text") {
  return {.id = "gpu-xid-fault", .text = text, .subjects = {gpu}, .withdraws = {gpu}};
}

NodeScan scan_with(Notices notices) {
  NodeScan scan{.notices = std::move(notices), .injection = {.strategies = {"cdi-cri"}}};
  for (const std::string address : {"a", "b"})
    scan.gpus.push_back({.address = address,
                         .compute_capability = "9.0",
                         .answered = true,
                         .whole = {.uuid = "GPU-" + address}});
  return scan;
}

TEST(GpuHealthState, AGpuReturnsAfterTwoCleanScansInARow) {
  GpuHealthState state;
  NodeScan silent = scan_with({});
  silent.gpus.at(0).answered = false;
  NodeScan without_policy = scan_with({});
  without_policy.diagnosis.policy_error = "line 1";
  for (const NodeScan& setback :
       {scan_with({fault_on("a")}), scan_with({fault_on("a")}), silent, without_policy}) {
    EXPECT_EQ(state.apply(setback), Strings());
    EXPECT_TRUE(state.has_withdrawn({"a"}));
    EXPECT_EQ(state.apply(scan_with({})), Strings());
    EXPECT_TRUE(state.awaits_confirmation());
  }
  EXPECT_EQ(state.apply(scan_with({})), Strings{"a"});
  EXPECT_TRUE(state.withdrawn.empty());
}

TEST(GpuHealthState, KeepsTheRootCause) {
  GpuHealthState state;
  state.withdraw({{.id = "gpu-fell-off-bus", .withdraws = {"a"}}, fault_on("a")});
  EXPECT_EQ(state.withdrawn.at("a").cause.id, "gpu-fell-off-bus");
}

TEST(GpuHealthState, AScanThatSeesNoGpuForgetsNothing) {
  GpuHealthState state;
  state.withdraw({fault_on("a")});
  state.apply(NodeScan());
  EXPECT_TRUE(state.has_withdrawn({"a"}));
}

std::vector<bool> advertised_health(const NodeScan& scan, const GpuHealthState& state) {
  const AdvertisedDevices devices = devices_to_advertise(scan, state, PluginConfig());
  std::vector<bool> healthy;
  for (const AdvertisedUnit& unit : devices.resources.at(0).units) healthy.push_back(unit.healthy);
  return healthy;
}

TEST(AdvertisedDevices, AWithdrawnGpuStaysListedAsUnhealthy) {
  GpuHealthState state;
  state.withdraw({fault_on("a")});
  NodeScan scan = scan_with({});
  EXPECT_EQ(advertised_health(scan, state), (std::vector{false, true}));
  scan.injection = {};
  EXPECT_EQ(advertised_health(scan, state), (std::vector{false, false}));
}

TEST(EventDeduplicator, AFaultIsReportedOnceWithItsFirstText) {
  EventDeduplicator events;
  const Health unfit{.node = Fitness::unfit};
  const EventDeduplicator::Time start(1000s);
  const auto first = events.update({fault_on("a", "1 min ago")}, unfit, {}, start);
  ASSERT_EQ(first.events.size(), 1U);
  EXPECT_EQ(first.events[0].time, 1000);
  EXPECT_EQ(first.condition, (Condition{"True", "GpuXidFault", "1 min ago"}));

  Notice later = fault_on("a", "2 min ago");
  const auto second = events.update({later}, unfit, {}, start + 1min);
  EXPECT_TRUE(second.events.empty() && second.lines.empty());
  EXPECT_EQ(second.condition, first.condition);

  // The clock has been set back, and the new event's name still must not repeat.
  later.pods = {{"ml", "train", "uid"}};
  const auto third = events.update({later}, unfit, {}, start);
  ASSERT_EQ(third.events.size(), 1U);
  EXPECT_EQ(third.events[0].pod, later.pods[0]);
  EXPECT_NE(third.events[0].suffix, first.events[0].suffix);
}

TEST(EventDeduplicator, TheConditionNamesWhatWasNotChecked) {
  const auto condition = [](const Health& health) {
    return EventDeduplicator().update({}, health, {}, {}).condition;
  };
  const Gaps gaps = {{.area = "kernel-log", .reason = "denied"}};
  const std::string message = "gpunode finds no fault; not checked: kernel-log";
  EXPECT_EQ(condition({.node = Fitness::fit, .unchecked = gaps}),
            (Condition{"False", "NoProblemFound", message}));
  EXPECT_EQ(condition({.unchecked = gaps}), (Condition{"Unknown", "NotFullyExamined", message}));
  EXPECT_EQ(condition({.unknown_reason = "late"}).reason, "NotExamined");
}

TEST(EventDeduplicator, AWorkloadsFaultGoesToItsPodAlone) {
  const Notice own{.id = "cuda-too-new", .is_of_node = false, .pods = {{"ml", "train", "uid"}}};
  const auto news = EventDeduplicator().update({own}, {.node = Fitness::fit}, {}, {});
  EXPECT_EQ(news.condition.status, "False");
  ASSERT_EQ(news.events.size(), 1U);
  EXPECT_EQ(news.events[0].pod, own.pods[0]);
}

}  // namespace
}  // namespace gpunode
