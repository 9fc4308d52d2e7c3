#include "slurm/budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "slurm/drain_reason.h"

namespace gpunode {
namespace {

std::string reason_at(DrainStage stage, const std::string& cause) {
  return to_text({.finding = cause, .text = "text", .progress = {.stage = stage}});
}

TEST(DrainReason, KeepsItsProgressThroughSlurmsRemarks) {
  for (const DrainStage stage : {DrainStage::waiting, DrainStage::rebooting, DrainStage::failed}) {
    const std::string text = to_text(
        {.finding = "gpu-xid-fault",
         .text = "a {b}: c",
         .boot = "5d1c0a52",
         .progress = {.stage = stage, .has_rebooted = true, .note = "d {e} (boot f) : reboot issued"}});
    const auto parsed = parse_drain_reason(text + " : reboot issued : Not responding : reboot timed out");
    EXPECT_EQ(to_text(parsed.value_or(DrainReason())), text);
    EXPECT_FALSE(parse_drain_reason(text + " : keep for RMA : reboot issued"));
  }
}

// Each node counts, marks itself, counts again and then repairs, with the others' moves in between.
TEST(FindClearance, NoScheduleExceedsTheBudgetOrStarvesANode) {
  enum class Phase : uint8_t { counting, marking, recounting, repairing, done };
  using enum Phase;
  constexpr size_t kNodes = 7;
  constexpr size_t kMost = 2;
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<SlurmNode> nodes;
    nodes.reserve(kNodes);
    std::vector<Phase> phases(kNodes, counting);
    for (size_t at = 0; at < kNodes; ++at)
      nodes.push_back({.name = std::to_string(at), .states = {"IDLE", "DRAIN"}, .has_gpus = true});
    for (int move = 0; move < 2000 && std::ranges::count(phases, done) < std::ssize(phases); ++move) {
      const size_t at = random() % kNodes;
      Phase& phase = phases[at];
      const std::string cause = "cause-" + nodes[at].name;
      const Clearance clearance =
          find_clearance(nodes, nodes[at].name, cause, {.amount = kMost, .is_percent = false});
      if (phase == marking || phase == repairing || (phase != done && clearance.obstacle.empty())) {
        phase = static_cast<Phase>(static_cast<int>(phase) + 1);
      } else if (phase == recounting && !clearance.has_priority) {
        phase = counting;
      }
      const bool is_marked = phase == recounting || phase == repairing;
      nodes[at].reason = reason_at(is_marked ? DrainStage::repairing : DrainStage::waiting, cause);
      ASSERT_LE(std::ranges::count(phases, repairing), kMost) << seed;
    }
    EXPECT_EQ(std::ranges::count(phases, done), kNodes) << seed;
  }
}

TEST(FindClearance, TheBreakerNeedsThreeNodesAndAFifth) {
  const auto is_open = [](size_t with_cause, size_t all) {
    std::vector<SlurmNode> nodes(all, {.name = "other", .states = {"IDLE"}, .has_gpus = true});
    std::fill_n(nodes.begin(), with_cause,
                SlurmNode{.states = {"IDLE", "DRAIN"}, .reason = reason_at(DrainStage::none, "x")});
    return !find_clearance(nodes, "", "x", {}).obstacle.empty();
  };
  EXPECT_FALSE(is_open(1, 1));
  EXPECT_FALSE(is_open(2, 3));
  EXPECT_TRUE(is_open(2, 2));
  EXPECT_TRUE(is_open(3, 15));
  EXPECT_FALSE(is_open(3, 16));
}

}  // namespace
}  // namespace gpunode
