#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "base/worker.h"
#include "host/host.h"

// The kubelet's pod-resources API: which container was allocated which devices.
namespace gpunode {

struct PodDevices {
  std::string pod_namespace, pod_name, container, resource;
  Strings ids;        // as the device plugin names them, or the DRA driver in its ResourceSlice
  std::string claim;  // "ml/train-gpu" for a DRA claim; `resource` is then the driver's name
  bool operator==(const PodDevices&) const = default;
  GPUNODE_FIELDS(pod_namespace, pod_name, container, resource, ids, claim)
};

// Decodes a v1.ListPodResourcesResponse.
[[nodiscard]] Result<std::vector<PodDevices>> decode_pod_resources(std::string_view reply);

// `socket` is a path under the root; with "", the paths of known distributions are tried.
std::string_view find_pod_resources_socket(const Host& host, std::string_view socket);
[[nodiscard]] Result<std::vector<PodDevices>> list_pod_resources(const Host& host, std::string_view socket,
                                                                 Clock::time_point deadline);
// The healthy devices, in use or not. Their pod and container fields are empty.
[[nodiscard]] Result<std::vector<PodDevices>> list_allocatable_devices(const Host& host,
                                                                       std::string_view socket,
                                                                       Clock::time_point deadline);

}  // namespace gpunode
