#include "metrics/idle.h"

#include <gtest/gtest.h>

namespace gpunode {
namespace {

using std::chrono::seconds;

AllottedDevice unused_by(const std::string& uuid, const Strings& pods) {
  AllottedDevice device{.uuid = uuid, .is_unused = true};
  for (const std::string& pod : pods)
    device.allottees.push_back({.tenant = {.pod_namespace = "ml"}, .pod = pod});
  return device;
}

void watch_devices(IdleRecord& record, const AllottedDevices& devices, int64_t now) {
  record.end_spells(devices, now);
  record.extend_spells(devices, now, 300);
}

TEST(IdleRecord, ASharedGpuCountsOnceAndEachPodFromItsOwnStart) {
  IdleRecord record;
  watch_devices(record, {unused_by("GPU-a", {"early"})}, 100);
  const AllottedDevices both = {unused_by("GPU-a", {"early", "late"})};
  watch_devices(record, both, 350);
  watch_devices(record, both, 400);
  const AllottedDevices idle = record.find_idle({both.front(), unused_by("GPU-b", {"unwatched"})});
  EXPECT_EQ(idle.at(0).allottees.at(0).idle_seconds, 300);
  EXPECT_EQ(idle.at(0).allottees.at(1).idle_seconds, 50);
  const IdleTotal total = total_by_tenant(idle).at({.pod_namespace = "ml"});
  EXPECT_EQ(std::tuple(total.devices, total.unwatched, total.seconds), std::tuple(2, 1, 300));
}

TEST(IdleRecord, AGpuThatGoesUnreadKeepsItsSpellOnlyForTheLongestGap) {
  const AllottedDevices devices = {unused_by("GPU-a", {"pod"})};
  for (const auto& [next_reading, wanted] : {std::pair(400, 300), std::pair(401, 0)}) {
    IdleRecord record;
    watch_devices(record, devices, 100);
    watch_devices(record, {}, 200);
    watch_devices(record, devices, next_reading);
    EXPECT_EQ(record.find_idle(devices).at(0).idle_seconds(), wanted);
  }
}

TEST(IdleMeter, CountsOnlyTimeBetweenTwoIdleReadings) {
  const AllottedDevice first = unused_by("GPU-a", {"pod"});
  const AllottedDevice second = unused_by("GPU-b", {"pod"});
  IdleMeter meter;
  Clock::time_point now;
  for (const AllottedDevices& round :
       std::vector<AllottedDevices>{{first}, {first, second}, {first, second}, {}, {first}})
    meter.add_round(round, now += seconds(30));
  EXPECT_EQ(meter.counts().at({.pod_namespace = "ml"}).time, seconds(90));
}

}  // namespace
}  // namespace gpunode
