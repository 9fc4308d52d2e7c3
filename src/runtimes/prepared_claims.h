#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// The claims that the agent's DRA driver has prepared, and that the kubelet has not given back yet.
namespace gpunode {

constexpr std::string_view kDraDriver = "gpu.nvidia.com";
// It outlives a boot, as the kubelet's own record does. It is removed with the last claim.
constexpr const char* kPreparedClaimsPath = "/var/lib/gpunode/claims.json";

// How the clients of a device share it through MPS.
struct ClaimedMps {
  std::string daemon;  // its name
  std::optional<int64_t> thread_percentage, memory_mib;
  bool operator==(const ClaimedMps&) const = default;
  GPUNODE_FIELDS(daemon, thread_percentage, memory_mib)
};

struct ClaimedDevice {
  std::string request, name;      // in the claim, and in the ResourceSlice: "gpu-0"
  std::string uuid;               // of the GPU or the MIG instance; "" while an instance is yet to be made
  std::string gpu_uuid, address;  // of the physical GPU
  bool has_admin_access = false;  // then the claim does not own the device
  bool is_made_on_demand = false;
  std::optional<ClaimedMps> mps;
  std::string time_slice;  // as the claim asks for it; "" for the default
  bool operator==(const ClaimedDevice&) const = default;
  GPUNODE_FIELDS(request, name, uuid, gpu_uuid, address, has_admin_access, is_made_on_demand, mps, time_slice)
};

struct PreparedClaim {
  std::string uid, claim_namespace, name;
  // By UID, the names of the pods that had reserved it. The kubelet does not announce a pod that joins later.
  std::map<std::string, std::string> pods;
  std::vector<ClaimedDevice> devices;
  bool operator==(const PreparedClaim&) const = default;
  GPUNODE_FIELDS(uid, claim_namespace, name, pods, devices)

  [[nodiscard]] std::string label() const { return claim_namespace + "/" + name; }
};
using PreparedClaims = std::vector<PreparedClaim>;

// None if there is no file.
[[nodiscard]] Result<PreparedClaims> read_prepared_claims(const Host& host);
[[nodiscard]] Result<void> write_prepared_claims(const Host& host, const PreparedClaims& claims);

}  // namespace gpunode
