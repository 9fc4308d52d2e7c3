#include "slurm/evidence.h"

#include <gtest/gtest.h>

#include "support/snapshots.h"

namespace gpunode {
namespace {

TEST(DrainReason, KeepsItsBootThroughSlurm) {
  for (const std::string boot : {"", "5d1c0a52"}) {
    const std::string text =
        to_text({.finding = "gpu-xid-fault", .text = "a GPU logged Xid 74 (a)", .boot = boot});
    const DrainReason parsed = parse_drain_reason(text).value_or(DrainReason());
    EXPECT_EQ(parsed.text, "a GPU logged Xid 74 (a)");
    EXPECT_EQ(parsed.boot, boot);
  }
}

TEST(WhyNotResume, OnlyAnotherBootEndsAFaultThatCanHide) {
  struct Case {
    std::string drained_in, running;
    int64_t boot_time = 0;
    bool resumes = false;
  };
  constexpr int64_t kDrainedAt = 1000;
  for (const Case& one :
       std::vector<Case>{{"aaaaaaaa", "aaaaaaaa-1", kDrainedAt + 500, false},  // the clock was set forward
                         {"aaaaaaaa", "bbbbbbbb-1", kDrainedAt - 500, true},   // and back, in a new boot
                         {"", "bbbbbbbb-1", kDrainedAt + 500, true},
                         {"", "bbbbbbbb-1", kDrainedAt - 500, false}}) {
    NodeEvidence evidence{.snapshot = working_node(1)};
    evidence.snapshot.system = System{.boot_id = one.running, .boot_time = one.boot_time};
    const SlurmNode node{.states = {"IDLE", "DRAIN"}, .reason_time = kDrainedAt};
    EXPECT_EQ(why_not_resume(evidence, {.finding = "driver-hung", .boot = one.drained_in}, node).empty(),
              one.resumes)
        << one.drained_in << " " << one.boot_time;
    EXPECT_EQ(why_not_resume(evidence, {.finding = "driver-version-mismatch", .boot = one.drained_in}, node),
              "");
  }
}

TEST(HasFaultOn, FollowsTheGpusThatHealthNames) {
  const auto hits = [](const Fault& fault, const std::string& gpu) {
    return has_fault_on({.health = {.faults = {fault}}}, {gpu});
  };
  EXPECT_TRUE(hits({.gpus = {"a"}}, "a"));
  EXPECT_FALSE(hits({.gpus = {"a"}}, "b"));
  EXPECT_TRUE(hits({.is_node_wide = true}, "b"));
  EXPECT_FALSE(hits({.effect = {.stops = Stops::containers}, .is_node_wide = true}, "b"));
}

}  // namespace
}  // namespace gpunode
