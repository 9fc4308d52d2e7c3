#pragma once

#include <string>
#include <vector>

#include "checks/check.h"
#include "checks/container/probe.h"
#include "diagnose/report.h"
#include "runtimes/engine.h"

// Which link of the chain broke, and why. These are pure functions.
namespace gpunode {

struct ChainVerdict {
  CheckStatus status = CheckStatus::passed;
  std::optional<ProbedLink> link;
  std::string reason;
  std::string error;  // the client's
  Strings causes;     // finding ids, the likeliest first
};

// For a container that ran. `expected` are the GPUs that it must see.
ChainVerdict judge_probe(const ContainerProbe& probe, const std::vector<const Gpu*>& expected, bool uses_cdi);
// For a container that did not start, though one that asks for no GPU does.
ChainVerdict judge_refusal(const std::string& error);

// explain's causes for an error's text.
Strings causes_of_error(std::string_view error);
// Those that doctor finds on this node, and not for another runtime, come first, with its advice for this
// node.
std::vector<ChainCause> describe_causes(const Strings& ids, const Report& diagnosis, const Engine& engine);

}  // namespace gpunode
