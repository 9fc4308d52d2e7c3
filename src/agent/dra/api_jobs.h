#pragma once

#include "agent/dra/slices.h"
#include "agent/part.h"

// The DRA driver's requests to the API server. Each runs in a worker.
namespace gpunode {

constexpr std::string_view kSlicesJob = "agent-slices", kClaimJob = "agent-claim";

struct SlicesRequest {
  std::string kubeconfig, node_name;
  DraNode node;
  Strings made_on_demand;
  SliceFeatures features;  // as the last reply had them
  GPUNODE_FIELDS(kubeconfig, node_name, node, made_on_demand, features)
};

struct SlicesOutcome {
  SliceFeatures features;
  Strings fit_uuids;
  size_t device_count = 0;
  bool has_written = false;
  std::string problem;
  GPUNODE_FIELDS(features, fit_uuids, device_count, has_written, problem)
};

// Makes the node's slices what they should be. It writes nothing if they are.
void serve_slices_job(const SlicesRequest& request);

struct ClaimRequest {
  std::string kubeconfig, claim_namespace, name;
  GPUNODE_FIELDS(kubeconfig, claim_namespace, name)
};

// The claim's `uid` and `status`. An error has a code as from ApiClient.
[[nodiscard]] Result<Tree> fetch_claim(const PartContext& context, const std::string& claim_namespace,
                                       const std::string& name);
void serve_claim_job(const ClaimRequest& request);

}  // namespace gpunode
