#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/fields.h"
#include "base/result.h"

// The chart's hook: it has each node checked, stops the release's pods, and has each node cleaned up.
namespace gpunode {

constexpr std::string_view kClusterCleanupJob = "cleanup-cluster";

struct ClusterCleanupRequest {
  std::string kubeconfig;
  // The PodTemplate of a pod that runs `gpunode cleanup` on a node. Its annotation gpunode/selector selects
  // the release's workloads and their pods.
  std::string template_namespace, template_name;
  bool dry_run = false;
  GPUNODE_FIELDS(kubeconfig, template_namespace, template_name, dry_run)
};
void serve_cluster_cleanup_job(const ClusterCleanupRequest& request);

// It can be run again after any failure.
[[nodiscard]] Result<void> clean_up_cluster(const ClusterCleanupRequest& request, Seconds timeout,
                                            const std::function<void(const std::string&)>& print);

}  // namespace gpunode
