#include "kube/pod_resources.h"

#include <algorithm>
#include <array>
#include <protozero/exception.hpp>

#include "base/format.h"
#include "net/grpc_client.h"
#include "net/protobuf.h"
#include "net/unix_socket.h"

namespace gpunode {
namespace {

using protobuf::repeated;
using protobuf::text;

// Field numbers of k8s.io/kubelet/pkg/apis/podresources/v1/api.proto.
constexpr uint32_t kPods = 1, kAllocatableDevices = 1;
constexpr uint32_t kPodName = 1, kPodNamespace = 2, kPodContainers = 3;
constexpr uint32_t kContainerName = 1, kContainerDevices = 2, kContainerClaims = 5;
constexpr uint32_t kResourceName = 1, kDeviceIds = 2;
constexpr uint32_t kClaimName = 2, kClaimNamespace = 3, kClaimResources = 4;
constexpr uint32_t kClaimDriver = 2, kClaimDevice = 4;

constexpr std::array<std::string_view, 3> kUsualSockets = {
    "/var/lib/kubelet/pod-resources/kubelet.sock", "/var/lib/k0s/kubelet/pod-resources/kubelet.sock",
    "/var/snap/microk8s/common/var/lib/kubelet/pod-resources/kubelet.sock"};

void add_pod(std::string_view pod, std::vector<PodDevices>& all) {
  for (const std::string_view container : repeated(pod, kPodContainers)) {
    for (const std::string_view devices : repeated(container, kContainerDevices)) {
      all.push_back({.pod_namespace = text(pod, kPodNamespace),
                     .pod_name = text(pod, kPodName),
                     .container = text(container, kContainerName),
                     .resource = text(devices, kResourceName),
                     .ids = owned(repeated(devices, kDeviceIds))});
    }
    for (const std::string_view claim : repeated(container, kContainerClaims)) {
      for (const std::string_view device : repeated(claim, kClaimResources)) {
        all.push_back({.pod_namespace = text(pod, kPodNamespace),
                       .pod_name = text(pod, kPodName),
                       .container = text(container, kContainerName),
                       .resource = text(device, kClaimDriver),
                       .ids = {text(device, kClaimDevice)},
                       .claim = text(claim, kClaimNamespace) + "/" + text(claim, kClaimName)});
      }
    }
  }
}

Result<std::vector<PodDevices>> decode_allocatable(std::string_view reply) {
  std::vector<PodDevices> all;
  try {
    for (const std::string_view devices : repeated(reply, kAllocatableDevices))
      all.push_back({.resource = text(devices, kResourceName), .ids = owned(repeated(devices, kDeviceIds))});
  } catch (const protozero::exception& error) {
    return fail(fmt::format("the reply is not a list of devices: {}", error.what()));
  }
  return all;
}

Result<std::vector<PodDevices>> call_lister(const Host& host, std::string_view socket,
                                            std::string_view method, decltype(decode_allocatable) decode,
                                            Clock::time_point deadline) {
  const std::string_view path = find_pod_resources_socket(host, socket);
  const Result<UniqueFd> connection = connect_under(host, path);
  if (!connection) return fail(connection.error());
  Result<std::vector<PodDevices>> all = call_grpc(*connection, method, "", deadline).and_then(decode);
  if (!all) return fail(fmt::format("{}: {}", path, all.error().message), all.error().code);
  return all;
}

}  // namespace

std::string_view find_pod_resources_socket(const Host& host, std::string_view socket) {
  if (!socket.empty()) return socket;
  const auto* found =
      std::ranges::find_if(kUsualSockets, [&](std::string_view path) { return host.exists(path); });
  return found != kUsualSockets.end() ? *found : kUsualSockets.front();
}

Result<std::vector<PodDevices>> decode_pod_resources(std::string_view reply) {
  std::vector<PodDevices> all;
  try {
    for (const std::string_view pod : repeated(reply, kPods)) add_pod(pod, all);
  } catch (const protozero::exception& error) {
    return fail(fmt::format("the reply is not a list of pods: {}", error.what()));
  }
  return all;
}

Result<std::vector<PodDevices>> list_pod_resources(const Host& host, std::string_view socket,
                                                   Clock::time_point deadline) {
  return call_lister(host, socket, "/v1.PodResourcesLister/List", decode_pod_resources, deadline);
}

Result<std::vector<PodDevices>> list_allocatable_devices(const Host& host, std::string_view socket,
                                                         Clock::time_point deadline) {
  return call_lister(host, socket, "/v1.PodResourcesLister/GetAllocatableResources", decode_allocatable,
                     deadline);
}

}  // namespace gpunode
