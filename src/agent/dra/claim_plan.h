#pragma once

#include "agent/dra/devices.h"
#include "base/tree.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {

// Whether the scheduler has given the claim with that `status` one of this node's devices.
bool is_allocated_on(const Tree& status, const std::string& node_name);

// Adds to `claim` what its `status` asks of this node. An error is worded for the pod's Event.
[[nodiscard]] Result<PreparedClaim> plan_claim(PreparedClaim claim, const Tree& status,
                                               const std::string& node_name, const DraNode& node,
                                               const DraDevices& devices);

// Notes which GPU and instance now have the device's name. A reboot can change both.
void locate(ClaimedDevice& claimed, const DraDevice& device);
Strings made_on_demand(const PreparedClaims& claims);
// In the spec that each scan keeps up to date, and for MPS in the claim's own.
Strings cdi_names_of(const ClaimedDevice& device);

constexpr std::string_view kClaimCdiKind = "k8s.gpu.nvidia.com/claim";

}  // namespace gpunode
