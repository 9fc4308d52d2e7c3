#pragma once

#include <memory>

#include "agent/part.h"

namespace gpunode {

// Answers tenants who ask about their own pod. `interval` is the least time between two diagnoses for one
// namespace. The context must have an API server.
std::unique_ptr<AgentPart> make_tenant_desk(const PartContext& context, Seconds interval,
                                            const std::optional<Policy>& policy);

}  // namespace gpunode
