#pragma once

#include <vector>

#include "diagnose/findings.h"
#include "diagnose/node.h"

namespace gpunode {

using Specs = std::vector<const CdiSpec*>;

// Checks that each requested CDI device is available. `searched` are the specs that some engine reads.
void check_cdi_requests(const Node& node, const Specs& searched, Findings& out);
FixStep regenerate(const Node& node, const CdiSpec& spec);

}  // namespace gpunode
