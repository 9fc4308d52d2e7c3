#pragma once

#include <functional>
#include <map>
#include <string>

#include "controller/round.h"

// A cluster on a fake clock, around the real state machine.
namespace gpunode {

enum class Remedy : uint8_t { reset, reboot, nothing };

// One GPU, and an agent that follows the ladder.
struct ModelNode {
  WatchedNode object;
  std::optional<Remedy> fault;
  bool is_untested = false, was_reset = false, was_rebooted = false;
  bool has_pod = true, has_budget = false, has_holder = false;
  bool is_agent_up = true, returns = true;
  bool forgets = false;  // its record of attempts
  std::string cause = "gpu-memory-ecc-fault";
  int64_t tested = 0, steps = 0, resets = 0, reboots = 0, evictions = 0, boots = 0;

  [[nodiscard]] RepairReport plan() const {
    RepairReport report{.next = {.boot = object.boot, .incident = std::to_string(steps)},
                        .status = RepairStatus::nothing_to_do,
                        .is_certain = true,
                        .tested = tested};
    if (!fault && !is_untested) return report;
    report.cause = cause;
    report.unfit = {"gpu0"};
    if (has_pod) report.pods = {{"uid" + std::to_string(evictions), "ml/train"}};
    report.next.action = !fault         ? RepairAction::test
                         : was_rebooted ? RepairAction::none
                         : was_reset    ? RepairAction::reboot
                                        : RepairAction::reset;
    report.status =
        report.next.action == RepairAction::none ? RepairStatus::needs_person : RepairStatus::planned;
    if (report.status == RepairStatus::planned) report.next.gpus = report.unfit;
    return report;
  }

  void report(int64_t now) {
    if (!is_agent_up || !object.is_ready) return;
    object.heartbeat = now;
    object.report = plan();
  }

  // Makes the step that is granted, if any.
  void act(int64_t now) {
    const PlannedStep step = plan().next;
    if (!is_agent_up || !object.is_ready || has_holder || step.action == RepairAction::none ||
        object.standing_grant() != step)
      return;
    ++steps;
    is_untested = step.action != RepairAction::test;
    if (step.action == RepairAction::test) {
      tested = now;
      was_reset = was_rebooted = false;
    } else if (step.action == RepairAction::reset) {
      ++resets;
      was_reset = !forgets;
      if (fault == Remedy::reset) fault.reset();
    } else {
      ++reboots;
      was_rebooted = true;
      if (fault != Remedy::nothing) fault.reset();
      object.boot = "boot" + std::to_string(++boots);
      object.is_ready = returns;
    }
  }
};

struct ModelCluster {
  std::map<std::string, ModelNode> nodes;
  ControllerRules rules{.may_evict = true, .may_reset = true, .may_reboot = true};
  int64_t now = 1'000'000, closed_at = 0, writes = 0;
  std::string breaker;
  // Called before each write; false loses it.
  std::function<bool(ModelNode&, const RepairState&)> on_store = [](ModelNode&, const RepairState&) {
    return true;
  };

  explicit ModelCluster(int count) {
    for (int at = 0; at < count; ++at) {
      const std::string name = "n" + std::to_string(at);
      nodes[name].object = {.name = name, .boot = "boot0", .is_ready = true};
    }
  }

  ModelNode& operator[](int at) { return nodes.at("n" + std::to_string(at)); }

  [[nodiscard]] ClusterView view() const {
    ClusterView cluster{.gpu_nodes = std::ssize(nodes), .now = now};
    for (const auto& [name, node] : nodes) {
      if (is_involved(node.object)) cluster.nodes.push_back(node.object);
    }
    return cluster;
  }

  // The controller keeps nothing between rounds, so each is also a restart.
  void control() {
    if (breaker.empty()) breaker = why_open_breaker(view(), rules, closed_at);
    const auto drain = [&](const WatchedNode& watched, const DrainOrder& order) {
      ModelNode& node = nodes.at(watched.name);
      if (!node.has_pod) return EvictionProgress();
      node.has_pod = node.has_budget || !order.may_evict;
      node.evictions += node.has_pod ? 0 : 1;
      return EvictionProgress{.remaining = {"ml/train"}, .refusal = node.has_budget ? "a budget" : ""};
    };
    const auto store = [&](const WatchedNode& watched, const RepairState& state) {
      ModelNode& node = nodes.at(watched.name);
      if (!on_store(node, state)) return;
      ++writes;
      if ((state.cordon == Cordon::ours) != (watched.state.cordon == Cordon::ours))
        node.object.is_cordoned = state.cordon == Cordon::ours;
      node.object.state = state;
    };
    run_round(view(), rules, !breaker.empty(), {.drain = drain, .store = store});
  }

  void run(int rounds, int64_t seconds_each = 10) {
    for (; rounds > 0; --rounds) {
      now += seconds_each;
      for (auto& [name, node] : nodes) node.act(now);
      for (auto& [name, node] : nodes) node.report(now);
      control();
    }
  }

  // False if it does not get there.
  bool run_until(int node, RepairPhase phase) {
    for (int round = 0; round < 50 && (*this)[node].object.state.phase != phase; ++round) run(1);
    return (*this)[node].object.state.phase == phase;
  }

  void close_breaker() {
    breaker.clear();
    closed_at = now;
  }
};

}  // namespace gpunode
