#pragma once

#include "checks/check.h"
#include "network_check/run.h"

// What a run's results mean. Pure.
namespace gpunode {

// Of an endpoint; a node has the gravest of its endpoints'.
enum class NetworkState : uint8_t { passed, untested, suspect, failed };
constexpr auto names_of(NetworkState /*tag*/) {
  return std::to_array<std::string_view>({"passed", "untested", "suspect", "failed"});
}

// Only the first three blame what they name.
enum class Culprit : uint8_t { leaf_switch, node, adapter, setup, path, pair, group, unsettled, congestion };
constexpr auto names_of(Culprit /*tag*/) {
  return std::to_array<std::string_view>(
      {"switch", "node", "adapter", "setup", "path", "pair", "group", "unsettled", "congestion"});
}

struct NetworkVerdict {
  Culprit kind = Culprit::unsettled;
  TrialResult symptom = TrialResult::error;
  bool is_intermittent = false;  // what it names has also passed
  std::vector<size_t> ends;
  std::string summary;
  Strings evidence;

  [[nodiscard]] bool blames() const { return kind <= Culprit::adapter; }
};

struct Uncovered {
  std::string reason;
  std::vector<size_t> nodes;
  std::vector<unsigned> rails;  // empty for whole nodes
  bool is_of_others = false;    // nothing is known against these nodes themselves
};

struct Judgement {
  CheckStatus status = CheckStatus::unknown;
  std::string reason;
  std::vector<NetworkVerdict> verdicts;  // the gravest first
  std::vector<Uncovered> not_covered;
  std::vector<NetworkState> nodes, endpoints;
};

Judgement judge_network(const NetworkRun& run);

// "n[1-3],n7". A node whose name is not known is left out.
std::string host_list(const NetworkRun& run, const std::vector<size_t>& nodes);
// The same for people, with "rank 3" for those.
std::string describe_nodes(const NetworkRun& run, const std::vector<size_t>& nodes);
std::vector<unsigned> rails_of_ends(const NetworkRun& run, const std::vector<size_t>& ends);
// "rail 3", "rails 0, 1"
std::string describe_rails(const std::vector<unsigned>& rails);
// Those that are known, each once.
Strings leaves_of_ends(const NetworkRun& run, const std::vector<size_t>& ends);

}  // namespace gpunode
