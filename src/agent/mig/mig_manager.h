#pragma once

#include <memory>

#include "agent/mig/mig_settings.h"
#include "agent/part.h"

namespace gpunode {

// Follows the label nvidia.com/mig.config. It holds back every device that is not known to belong to that
// layout. With `makes_instances_on_demand`, the DRA driver owns the instances of a GPU for which the layout
// names none.
std::unique_ptr<AgentPart> make_mig_manager(const PartContext& context, const MigManagerSettings& settings,
                                            bool makes_instances_on_demand);

}  // namespace gpunode
