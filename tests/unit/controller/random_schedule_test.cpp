#include <gtest/gtest.h>

#include <random>

#include "controller/model_cluster.h"

namespace gpunode {
namespace {

// Agents, people and the controller take turns at random, and writes get lost.
class RandomSchedule {
 public:
  explicit RandomSchedule(unsigned seed) : random_(seed), cluster_(3 + static_cast<int>(seed % 8)) {
    cluster_.rules = {.may_evict = !one_in(4),
                      .may_reset = !one_in(6),
                      .may_reboot = !one_in(3),
                      .budget = one_in(2) ? 10 : 40};
    cluster_.on_store = [this](ModelNode& node, const RepairState& state) {
      check_write(node, state);
      return is_calm_ || !one_in(5);
    };
  }

  // Returns how many repairs ended with a test.
  int64_t run() {
    for (int turn = 0; turn < 500; ++turn) {
      cluster_.now += one_in(40) ? 2000 : 10;
      for (auto& [name, node] : cluster_.nodes) take_turn(node);
      if (one_in(60)) cluster_.close_breaker();
      if (one_in(400) && cluster_.nodes.size() > 1) cluster_.nodes.erase(cluster_.nodes.begin());
      if (!one_in(4)) cluster_.control();
      EXPECT_LE(count_under_repair(cluster_.view()), budget_of(cluster_.rules, std::ssize(cluster_.nodes)));
    }
    expect_rest();
    return returned_;
  }

 private:
  bool one_in(unsigned odds) { return random_() % odds == 0; }

  void take_turn(ModelNode& node) {
    WatchedNode& object = node.object;
    if (!node.fault && one_in(80)) {
      node.fault = static_cast<Remedy>(random_() % 5 / 2);
      node.cause = std::to_string(random_() % 4);
      node.forgets = one_in(8);
      node.returns = !one_in(8);
    }
    for (bool* trouble : {&node.has_budget, &node.has_holder})
      *trouble = *trouble ? !one_in(20) : one_in(150);
    node.is_agent_up = node.is_agent_up ? !one_in(100) : one_in(10);
    object.is_ready = object.is_ready || one_in(100);
    if (one_in(object.stand_back.empty() ? 300 : 10))
      object.stand_back = object.stand_back.empty() ? "upgrade" : "";
    if (one_in(300) && node.fault) node.fault.reset();  // a person mends it
    if (!node.fault && !node.is_untested && !object.is_cordoned && one_in(5)) node.has_pod = true;
    // A cordon that follows an uncordon unseen cannot be told from the first.
    if (one_in(150) && (object.is_cordoned || !object.state.is_under_way())) {
      object.is_cordoned = !object.is_cordoned;
      by_person_[object.name] = object.is_cordoned;
    }
    if (one_in(2)) node.act(cluster_.now);
    if (one_in(2)) node.report(cluster_.now);
  }

  void check_write(const ModelNode& node, const RepairState& state) {
    const RepairState& old = node.object.state;
    const ControllerRules& rules = cluster_.rules;
    if (old.cordon == Cordon::ours && state.cordon != Cordon::ours && node.object.is_cordoned) {
      EXPECT_FALSE(by_person_[node.object.name]);
      EXPECT_TRUE(old.grants.gpus.empty() || node.tested > old.grants.tested_before) << "returned untested";
      EXPECT_TRUE(old.grants.gpus.empty() || !node.is_untested) << "returned untested";
      returned_ += old.grants.gpus.empty() ? 0 : 1;
    }
    EXPECT_FALSE(state.is_under_way() && rules.only_reports());
    EXPECT_LE(state.starts.size(), 2U);
    EXPECT_LE(state.grants.resets, rules.may_reset ? 2 : 0);
    EXPECT_LE(state.grants.reboots, rules.may_reboot ? 1 : 0);
    EXPECT_TRUE(rules.may_evict || node.evictions == 0);
    if (state.grants.last == old.grants.last || state.grants.last.action <= RepairAction::test) return;
    EXPECT_TRUE(!node.has_pod && node.object.is_cordoned && node.object.stand_back.empty() &&
                cluster_.breaker.empty());
  }

  // Once nothing new happens, the repairs end. Only drains that block each other still take turns, twice a
  // day.
  void expect_rest() {
    is_calm_ = true;
    for (auto& [name, node] : cluster_.nodes) node.has_budget = false;
    cluster_.run(400, 600);
    const auto steps = [&] {
      int64_t sum = 0;
      for (const auto& [name, node] : cluster_.nodes) sum += node.steps + node.evictions;
      return sum;
    };
    const int64_t steps_before = steps();
    const int64_t writes_before = cluster_.writes;
    cluster_.run(100, 3600);
    EXPECT_EQ(steps(), steps_before);
    EXPECT_TRUE(cluster_.writes == writes_before || !cluster_.rules.may_evict);
  }

  std::mt19937 random_;
  ModelCluster cluster_;
  std::map<std::string, bool> by_person_;  // the node's cordon
  int64_t returned_ = 0;
  bool is_calm_ = false;
};

TEST(RandomSchedules, NeverOverBudgetNeverUntestedNeverEndless) {
  int64_t returned = 0;
  for (unsigned seed = 0; seed < 32 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    returned += RandomSchedule(seed).run();
  }
  EXPECT_GT(returned, 32) << "the schedules reach too few repairs to show anything";
}

}  // namespace
}  // namespace gpunode
