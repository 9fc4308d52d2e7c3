#pragma once

#include <string>

#include "base/result.h"
#include "base/text.h"

// `gpunode mps`: runs the MPS daemons that the agent asks for, in a process that outlives the agent.
namespace gpunode {

struct MpsSupervision {
  std::string root, driver_root;
  bool stops = false;  // ends the daemons, whatever is requested
  bool dry_run = false;
};

// Returns after SIGTERM or SIGINT, once the daemons have ended. Call it before any thread starts.
[[nodiscard]] Result<void> supervise_mps(const MpsSupervision& settings);

struct MpsRound {
  Strings steps, problems;
};
// One round, for `stops` or `dry_run`.
[[nodiscard]] Result<MpsRound> run_mps_round(const MpsSupervision& settings);

}  // namespace gpunode
