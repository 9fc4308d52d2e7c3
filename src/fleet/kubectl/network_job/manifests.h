#pragma once

#include <map>
#include <string>

#include "base/clock.h"
#include "fleet/kubectl/offers.h"

// The objects that run `check network` on a cluster. docs/check-network-kubernetes.md describes them.
namespace gpunode {

constexpr const char* kLeafAnnotation = "gpunode/leaf";
// For the kubelets to see the Secret, which they try every few seconds, and for the ranks to join.
constexpr Seconds kTimeToStartRanks{90};

struct NetworkJob {
  std::string name, job_namespace;  // "" is the context's namespace
  std::string image, gpunode_image, gpunode_path, runtime_class, leaf_label;
  Strings pull_secrets, tolerated, arguments;
  std::map<std::string, std::string> variables, annotations;
  Amounts resources;
  bool host_network = false;
  Seconds join_timeout{600}, timeout{1800};
  std::vector<NodeOffer> nodes;

  // From the Secret's creation to rank 0's exit, at most.
  [[nodiscard]] Seconds time_to_run() const { return timeout + 2 * kTimeToStartRanks; }
  [[nodiscard]] std::string pod_selector() const;
};

Tree network_job_tolerations(const NetworkJob& job);
Tree network_job_manifest(const NetworkJob& job);

struct NetworkSecret {
  std::string job_uid, token, coordinator;
};
// No rank's container starts until this exists.
Tree network_secret_manifest(const NetworkJob& job, const NetworkSecret& secret);

}  // namespace gpunode
