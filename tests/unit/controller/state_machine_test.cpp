#include <gmock/gmock.h>

#include "controller/model_cluster.h"

namespace gpunode {
namespace {

using ::testing::HasSubstr;

void expect_back_in_service(const ModelNode& node) {
  EXPECT_EQ(node.object.state.phase, RepairPhase::in_service) << node.object.state.reason;
  EXPECT_FALSE(node.object.is_cordoned || node.fault || node.is_untested);
}

struct OneFault : ::testing::Test {
  ModelCluster cluster{5};
  ModelNode& node = cluster[0];
  WatchedNode& object = node.object;

  OneFault() { node.fault = Remedy::reset; }
};

TEST_F(OneFault, IsEvictedResetTestedAndReturned) {
  for (const RepairPhase phase : {RepairPhase::draining, RepairPhase::resetting, RepairPhase::testing}) {
    ASSERT_TRUE(cluster.run_until(0, phase));
    EXPECT_TRUE(object.is_cordoned);
  }
  cluster.run(1);
  expect_back_in_service(node);
  EXPECT_EQ(std::tuple(node.evictions, node.resets, node.reboots, cluster.writes), std::tuple(1, 1, 0, 4));
  cluster.run(100, 3600);
  EXPECT_EQ(cluster.writes, 4);
}

TEST_F(OneFault, IsOnlyReportedByDefault) {
  cluster.rules = {};
  cluster.run(100, 600);
  EXPECT_THAT(object.state.reason, HasSubstr("not allowed"));
  EXPECT_EQ(std::tuple(object.is_cordoned, node.evictions, node.steps, cluster.writes),
            std::tuple(false, 0, 0, 1));
}

TEST_F(OneFault, WithEvictionAloneTheOtherGpusGoOnWorking) {
  cluster.rules = {.may_evict = true};
  cluster.run(100);
  EXPECT_EQ(std::tuple(object.state.phase, object.is_cordoned, node.evictions, node.steps),
            std::tuple(RepairPhase::waiting, false, 1, 0));
}

TEST_F(OneFault, WithoutEvictionTheResetWaitsForThePod) {
  cluster.rules = {.may_reset = true};
  cluster.run(100, 600);
  EXPECT_EQ(std::tuple(object.state.phase, node.evictions, node.steps),
            std::tuple(RepairPhase::draining, 0, 0));
  node.has_pod = false;
  cluster.run(5);
  expect_back_in_service(node);
}

TEST_F(OneFault, GetsOneResetThenOneRebootThenAPerson) {
  node.fault = Remedy::nothing;
  cluster.run(200, 600);
  EXPECT_EQ(std::tuple(object.state.phase, object.is_cordoned, node.resets, node.reboots),
            std::tuple(RepairPhase::needs_person, true, 1, 1));
}

TEST_F(OneFault, ANodeThatForgetsItsAttemptsIsStoppedToo) {
  node.fault = Remedy::nothing;
  node.forgets = true;
  cluster.run(200, 600);
  EXPECT_EQ(std::tuple(object.state.phase, node.resets), std::tuple(RepairPhase::needs_person, 2));
}

TEST_F(OneFault, ARebootThatIsNotAllowedIsNotGranted) {
  node.fault = Remedy::reboot;
  cluster.rules.may_reboot = false;
  cluster.run(50);
  EXPECT_EQ(std::tuple(object.state.phase, node.reboots), std::tuple(RepairPhase::needs_person, 0));
  EXPECT_THAT(object.state.reason, HasSubstr("needs a reboot"));
}

TEST_F(OneFault, TheThirdWithinADayWaitsForAPersonOrTheNextDay) {
  for (int fault = 0; fault < 3; ++fault) {
    node.fault = Remedy::reset;
    cluster.run(10);
  }
  EXPECT_EQ(std::tuple(object.state.phase, object.is_cordoned, node.resets),
            std::tuple(RepairPhase::needs_person, false, 2));
  cluster.run(30, 3000);
  cluster.run(10);
  expect_back_in_service(node);
}

TEST_F(OneFault, AReportOfAnotherBootOrOfASilentAgentActsOnNothing) {
  node.report(cluster.now);
  node.is_agent_up = false;
  object.boot = "later";
  cluster.run(5);
  object.boot = "boot0";
  cluster.run(5, 1000);
  EXPECT_EQ(cluster.writes, 0);
}

TEST_F(OneFault, AFaultThatEndsDuringTheDrainIsNotRepaired) {
  node.has_budget = true;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::draining));
  node.fault.reset();
  cluster.run(5);
  expect_back_in_service(node);
  EXPECT_EQ(node.steps + node.evictions, 0);
}

TEST(Uncordon, CancelsEachPhase) {
  for (const RepairPhase phase :
       {RepairPhase::draining, RepairPhase::resetting, RepairPhase::rebooting, RepairPhase::testing}) {
    ModelCluster cluster(5);
    cluster[0].fault = Remedy::reboot;
    ASSERT_TRUE(cluster.run_until(0, phase));
    const int64_t done = cluster[0].steps + cluster[0].evictions;
    cluster[0].object.is_cordoned = false;
    cluster.run(100, 600);
    EXPECT_EQ(std::tuple(cluster[0].object.state.phase, cluster[0].object.is_cordoned,
                         cluster[0].steps + cluster[0].evictions),
              std::tuple(RepairPhase::cancelled, false, done));
  }
}

TEST_F(OneFault, AnothersCordonStays) {
  object.is_cordoned = true;
  cluster.run(10);
  EXPECT_EQ(std::tuple(object.state.phase, object.is_cordoned, node.resets),
            std::tuple(RepairPhase::in_service, true, 1));
}

TEST_F(OneFault, StandsBackBeforeAndDuringARepair) {
  object.stand_back = "an upgrade";
  cluster.run(10);
  EXPECT_FALSE(object.is_cordoned);
  object.stand_back.clear();
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::resetting));
  object.stand_back = "an upgrade";
  cluster.run(10);
  EXPECT_EQ(node.steps, 0);
  object.stand_back.clear();
  cluster.run(5);
  expect_back_in_service(node);
}

TEST_F(OneFault, ABudgetIsNeverForcedAndHoldsNoOtherNodeUpForEver) {
  node.has_budget = true;
  cluster.run(20, 600);
  EXPECT_THAT(object.state.reason, HasSubstr("overdue, and is not forced: ml/train must leave; a budget"));
  cluster[1].fault = Remedy::reset;
  cluster.run(20);
  expect_back_in_service(cluster[1]);
  EXPECT_EQ(node.evictions + node.steps, 0);
  node.has_budget = false;
  cluster.run(10);
  expect_back_in_service(node);
}

TEST_F(OneFault, AHolderIsReportedAndTheResetFollowsOnceItHasGone) {
  node.has_holder = true;
  cluster.run(20, 600);
  EXPECT_EQ(object.state.phase, RepairPhase::needs_person);
  node.has_holder = false;
  cluster.run(5);
  expect_back_in_service(node);
}

TEST_F(OneFault, AnOverdueRebootIsTakenBack) {
  node.fault = Remedy::reboot;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::rebooting));
  node.has_holder = true;
  cluster.run(20, 600);
  node.has_holder = false;
  cluster.run(20);
  EXPECT_EQ(std::tuple(object.state.phase, node.reboots), std::tuple(RepairPhase::needs_person, 0));
}

TEST_F(OneFault, ANodeThatNeverReturnsKeepsItsPlaceUntilItIsDeleted) {
  node.fault = Remedy::reboot;
  node.returns = false;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::rebooting));
  cluster[1].fault = Remedy::reset;
  cluster.run(20, 600);
  EXPECT_EQ(std::tuple(object.state.phase, cluster[1].object.state.phase),
            std::tuple(RepairPhase::needs_person, RepairPhase::waiting));
  cluster.nodes.erase("n0");
  cluster.run(10);
  expect_back_in_service(cluster[1]);
}

TEST_F(OneFault, ADriverThatIsStillLoadingAfterTheRebootIsWaitedFor) {
  node.fault = Remedy::reboot;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::rebooting));
  node.act(cluster.now);
  node.is_agent_up = false;
  object.report = {.next = {.boot = object.boot}, .status = RepairStatus::needs_person, .unfit = {kEveryGpu}};
  cluster.run(20);
  EXPECT_EQ(std::tuple(object.state.phase, object.state.failed), std::tuple(RepairPhase::rebooting, 0));
  node.is_agent_up = true;
  cluster.run(5);
  expect_back_in_service(node);
}

TEST_F(OneFault, ANodeThatLosesItsRecordIsNotReturned) {
  node.fault = Remedy::reboot;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::rebooting));
  node.act(cluster.now);
  node.is_untested = false;
  cluster.run(20);
  EXPECT_TRUE(object.is_cordoned);
  EXPECT_THAT(object.state.reason, HasSubstr("no record of a test"));
}

TEST(Breaker, OpensForOneCauseOnManyNodesBeforeAnyIsCordoned) {
  ModelCluster cluster(20);
  for (int at = 0; at < 4; ++at) cluster[at].fault = Remedy::reset;
  cluster.run(100, 600);
  EXPECT_EQ(cluster.breaker, "gpu-memory-ecc-fault appeared on 4 of 20 GPU nodes within an hour");
  for (const auto& [name, node] : cluster.nodes) EXPECT_FALSE(node.object.is_cordoned || !node.has_pod);
  cluster.close_breaker();
  cluster.run(20);
  for (const auto& [name, node] : cluster.nodes) expect_back_in_service(node);
}

TEST(Breaker, StaysClosedForFewNodesOrDifferentCausesOrASlowSpread) {
  ModelCluster two(2);
  ModelCluster few(20);
  ModelCluster different(5);
  ModelCluster slow(5);
  two[0].fault = two[1].fault = Remedy::reset;
  for (int at = 0; at < 3; ++at) {
    few[at].fault = different[at].fault = slow[at].fault = Remedy::reset;
    different[at].cause = std::to_string(at);
    slow.run(20, 100);
  }
  for (ModelCluster* cluster : {&two, &few, &different, &slow}) {
    cluster->run(30);
    EXPECT_EQ(cluster->breaker, "");
    for (const auto& [name, node] : cluster->nodes) expect_back_in_service(node);
  }
}

TEST(Breaker, OpensAfterThreeFailuresInARow) {
  ModelCluster cluster(50);
  for (int at = 0; at < 3; ++at) cluster[at].fault = Remedy::nothing;
  cluster.run(20);
  EXPECT_EQ(cluster.breaker, "3 repairs failed in a row: n0, n1, n2");
}

TEST_F(OneFault, AnOpenBreakerNeverStopsARecovery) {
  node.fault = Remedy::reboot;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::rebooting));
  cluster.breaker = "open";
  cluster.run(5);
  expect_back_in_service(node);
}

TEST_F(OneFault, AnOpenBreakerStopsTheRebootAfterAFailedReset) {
  node.fault = Remedy::reboot;
  ASSERT_TRUE(cluster.run_until(0, RepairPhase::resetting));
  cluster.breaker = "open";
  cluster.run(50, 600);
  EXPECT_EQ(std::tuple(node.reboots, object.is_cordoned), std::tuple(0, true));
  cluster.close_breaker();
  cluster.run(10);
  expect_back_in_service(node);
}

}  // namespace
}  // namespace gpunode
