#pragma once

#include <string>
#include <vector>

#include "inject/shim/settings.h"
#include "knowledge/fix_step.h"

namespace gpunode {

// Why a container does not get the GPUs that it asks for.
struct Refusal {
  std::string reason;
  std::string finding;       // the id that `doctor` has for it, if the request is at fault
  bool blames_node = false;  // the node is at fault, and only a diagnosis can name the cause
  std::vector<FixStep> fix;  // in place of the finding's usual one
  std::string cli_words;     // libnvidia-container's words for it, which people search for
};

// The cause and its fix on one line, which is all that engines show. If the node is at fault, this diagnoses
// it, which takes up to 10 s.
std::string explain_refusal(const Refusal& refusal, const ShimSettings& settings);

}  // namespace gpunode
