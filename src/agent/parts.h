#pragma once

#include <memory>
#include <vector>

#include "agent/agent_settings.h"
#include "agent/part.h"

namespace gpunode {

// The parts that the settings ask for.
class AgentParts {
 public:
  AgentParts(const AgentSettings& settings, const PartContext& context);

  // Shows each part the view, with what the others hold back, and gives the sum of their statuses.
  PartStatus follow(AgentView view);

 private:
  std::vector<std::unique_ptr<AgentPart>> parts_;
  std::vector<PartStatus> statuses_;
};

}  // namespace gpunode
