#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet/answer.h"

// A result of `check network`, which is about many nodes.
namespace gpunode {

constexpr std::string_view kNetworkResultSchema = "gpunode.check-network/1";
// A verdict becomes a fault of its nodes, whose id is this and its kind.
constexpr std::string_view kNetworkVerdictPrefix = "network-";

// A node's endpoint on one rail.
struct RailCell {
  int64_t rail = 0;
  std::string state, adapter, reason;
  std::optional<double> busbw, line_rate;
};

struct RailRow {
  std::string node, leaf, state, reason;
  std::vector<RailCell> cells;
};

struct NetworkResult {
  std::string status, reason;
  std::optional<int64_t> started;
  Strings notes;
  std::vector<RailRow> rows;
};

// `answers` gets one for each of its nodes.
[[nodiscard]] Result<NetworkResult> read_network_result(const Tree& document,
                                                        std::vector<NodeAnswer>& answers);
Tree network_result_to_json(const NetworkResult& result);
// "" for an id that is not a verdict's.
std::string title_of_network_verdict(std::string_view id);

}  // namespace gpunode
