#pragma once

#include "base/tree.h"
#include "network_check/verdicts.h"

namespace gpunode {

// The document gpunode.check-network/1.
Tree network_check_to_json(const NetworkRun& run, const Judgement& judgement);

// The host list of the nodes whose state is from `least` to `most`.
std::string hosts_in_states(const NetworkRun& run, const Judgement& judgement, NetworkState least,
                            NetworkState most);

struct RoundFigures {
  size_t passed = 0, failed = 0;
  std::optional<double> median;  // of those that passed
};
RoundFigures figures_of_round(const TrialRound& round);

// What the reader should know beside the verdicts.
Strings network_notes(const NetworkRun& run);

}  // namespace gpunode
