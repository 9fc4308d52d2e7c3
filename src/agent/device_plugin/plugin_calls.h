#pragma once

#include "agent/device_plugin/advertised_devices.h"
#include "net/grpc_server.h"

// The messages of k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1/api.proto, as pure functions of the advertised
// devices.
namespace gpunode {

constexpr std::string_view kRegisterMethod = "/v1beta1.Registration/Register";

std::string register_request(const Resource& resource, std::string_view socket_name);
// A ListAndWatchResponse.
std::string device_list(const AdvertisedDevices& advertised, const Resource& resource);
GrpcReply answer_plugin_call(const AdvertisedDevices& advertised, const Resource& resource,
                             std::string_view method, std::string_view request);

}  // namespace gpunode
