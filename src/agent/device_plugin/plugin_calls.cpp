#include "agent/device_plugin/plugin_calls.h"

#include <algorithm>
#include <protozero/exception.hpp>

#include "agent/device_plugin/plugin_names.h"
#include "agent/device_plugin/preference.h"
#include "base/format.h"
#include "mps/daemons.h"
#include "net/protobuf.h"

namespace gpunode {
namespace {

using protobuf::bytes_field;
using protobuf::integer_field;

// Field numbers. Each request and response of a call holds one message for each container.
constexpr uint32_t kEach = 1, kIds = 1;
constexpr uint32_t kApiVersion = 1, kEndpoint = 2, kResource = 3, kOptions = 4;
constexpr uint32_t kHasPreference = 2;
constexpr uint32_t kDeviceId = 1, kHealth = 2, kTopology = 3, kNumaNodes = 1, kNumaId = 1;
constexpr uint32_t kRequiredIds = 2, kWantedCount = 3;
constexpr uint32_t kVariables = 1, kMountList = 2, kDeviceSpecs = 3, kAnnotationList = 4, kCdiDevices = 5,
                   kCdiName = 1;
constexpr uint32_t kPermissions = 3;

constexpr std::string_view kMountDirectory = "/var/run/nvidia-container-devices";

// Encodes a map entry (key and value), or a mount or device (container path and host path).
std::string string_pair(std::string_view first, std::string_view second) {
  return bytes_field(1, first) + bytes_field(2, second);
}

std::string plugin_options() { return integer_field(kHasPreference, 1); }

std::string cdi_fields(const AdvertisedDevices& advertised, const Resource& resource, const Strings& names) {
  Strings devices;
  for (const std::string& name : names) devices.push_back(fmt::format("{}/gpu={}", kPluginVendor, name));
  devices.insert(devices.end(), advertised.extra_cdi_devices.begin(), advertised.extra_cdi_devices.end());
  std::string fields;
  if (has(advertised.config.list_strategies, strategy::kAnnotations)) {
    // The key includes the resource, since one container can have several resources.
    const std::string key =
        fmt::format("{}gpunode_{}", advertised.config.annotation_prefix, cut(resource.name, "/").second);
    fields += bytes_field(kAnnotationList, string_pair(key, join(devices, ",")));
  }
  if (!has(advertised.config.list_strategies, strategy::kCdi)) return fields;
  for (const std::string& device : devices) fields += bytes_field(kCdiDevices, bytes_field(kCdiName, device));
  return fields;
}

std::string handler_fields(const PluginConfig& config, Strings names, const DevicePaths& files) {
  const bool mounts = has(config.list_strategies, strategy::kMounts);
  std::string fields = bytes_field(
      kVariables,
      string_pair("NVIDIA_VISIBLE_DEVICES", mounts ? std::string(kMountDirectory) : join(names, ",")));
  if (!mounts && !config.imex_channels.empty())
    fields += bytes_field(kVariables, string_pair("NVIDIA_IMEX_CHANNELS", join(config.imex_channels, ",")));
  for (const auto& [is_on, variable] :
       {std::pair(config.gds, "NVIDIA_GDS"), std::pair(config.mofed, "NVIDIA_MOFED"),
        std::pair(config.gdrcopy, "NVIDIA_GDRCOPY")}) {
    if (is_on) fields += bytes_field(kVariables, string_pair(variable, "enabled"));
  }
  for (const std::string& channel : config.imex_channels) names.push_back("imex/" + channel);
  for (const std::string& name : mounts ? names : Strings())
    fields += bytes_field(kMountList, string_pair(fmt::format("{}/{}", kMountDirectory, name), "/dev/null"));
  for (const auto& [inside, outside] : config.passes_device_specs ? files : DevicePaths())
    fields += bytes_field(kDeviceSpecs, string_pair(inside, outside) + bytes_field(kPermissions, "rw"));
  return fields;
}

Result<std::string> mps_fields(const Resource& resource, const Views& ids) {
  const AdvertisedUnit* gpu = resource.find(ids.front());
  if (std::ranges::any_of(ids, [&](std::string_view id) { return resource.find(id) != gpu; }))
    return fail("a container can use one MPS daemon, so its replicas must be of one GPU");
  // Without its daemon, the container would run without limits.
  if (!gpu->healthy) return fail(fmt::format("{} is withdrawn; see the node's events", gpu->unit.uuid));
  const MpsContainerEdits edits =
      mps_container_edits(gpu->unit.uuid, fmt::format("/mps/{}/pipe", resource.name));
  std::string fields;
  for (const auto& [name, value] : edits.variables)
    fields += bytes_field(kVariables, string_pair(name, value));
  for (const auto& [inside, outside] : edits.mounts)
    fields += bytes_field(kMountList, string_pair(inside, outside));
  return fields;
}

Result<std::string> allocate(const AdvertisedDevices& advertised, const Resource& resource,
                             std::string_view request) {
  const PluginConfig& config = advertised.config;
  const Views ids = protobuf::repeated(request, kIds);
  if (resource.replicas > 1 && config.refuses_several_shares && ids.size() > 1)
    return fail(fmt::format("{} is shared, so a container may ask for 1, not {}", resource.name, ids.size()));
  if (config.list_strategies.empty())
    return fail("the container runtime cannot pass GPUs on; see the node's GPUProblem condition");
  Strings names;
  DevicePaths files = advertised.control_files;
  for (const std::string_view id : ids) {
    const AdvertisedUnit* entry = resource.find(id);
    if (entry == nullptr) return fail(fmt::format("{} has no device {}", resource.name, shorten(id, 100)));
    const bool by_index = config.id_strategy == IdStrategy::index;
    add_once(names, by_index ? entry->unit.index : entry->unit.uuid);
    files.insert(entry->unit.files.begin(), entry->unit.files.end());
  }
  Result<std::string> mps = advertised.uses_mps(resource) && !ids.empty() ? mps_fields(resource, ids) : "";
  if (!mps) return mps;
  return *mps + (uses_cdi(config.list_strategies) ? cdi_fields(advertised, resource, names) : "") +
         (uses_handler(config.list_strategies) ? handler_fields(config, names, files) : "");
}

Result<std::string> prefer(const AdvertisedDevices& advertised, const Resource& resource,
                           std::string_view request) {
  const auto count = static_cast<size_t>(std::max(protobuf::integer(request, kWantedCount), 0));
  std::string fields;
  for (const std::string& id : prefer_devices(advertised, resource, protobuf::repeated(request, kIds),
                                              protobuf::repeated(request, kRequiredIds), count))
    fields += bytes_field(kIds, id);
  return fields;
}

GrpcReply for_each_container(decltype(allocate)& answer, const AdvertisedDevices& advertised,
                             const Resource& resource, std::string_view request) {
  GrpcReply reply;
  try {
    for (const std::string_view container : protobuf::repeated(request, kEach)) {
      const Result<std::string> fields = answer(advertised, resource, container);
      if (!fields) return {.status = GrpcStatus::invalid_argument, .message = fields.error().message};
      reply.message += bytes_field(kEach, *fields);
    }
  } catch (const protozero::exception& error) {
    return {.status = GrpcStatus::invalid_argument,
            .message = fmt::format("the request is not protobuf: {}", error.what())};
  }
  return reply;
}

}  // namespace

std::string register_request(const Resource& resource, std::string_view socket_name) {
  return bytes_field(kApiVersion, "v1beta1") + bytes_field(kEndpoint, socket_name) +
         bytes_field(kResource, resource.name) + bytes_field(kOptions, plugin_options());
}

std::string device_list(const AdvertisedDevices& advertised, const Resource& resource) {
  std::string list;
  for (const AdvertisedUnit& one : resource.units) {
    std::string state = bytes_field(kHealth, one.healthy ? "Healthy" : "Unhealthy");
    if (const std::optional<int64_t>& node = advertised.gpus[one.gpu_index].numa_node)
      state += bytes_field(kTopology, bytes_field(kNumaNodes, integer_field(kNumaId, *node)));
    for (int64_t replica = 0; replica < resource.replicas; ++replica) {
      const std::string id =
          resource.replicas > 1 ? fmt::format("{}::{}", one.unit.uuid, replica) : one.unit.uuid;
      list += bytes_field(kEach, bytes_field(kDeviceId, id) + state);
    }
  }
  return list;
}

GrpcReply answer_plugin_call(const AdvertisedDevices& advertised, const Resource& resource,
                             std::string_view method, std::string_view request) {
  const std::string_view call = cut(method, "/v1beta1.DevicePlugin/").second;
  if (call == "Allocate") return for_each_container(allocate, advertised, resource, request);
  if (call == "GetPreferredAllocation") return for_each_container(prefer, advertised, resource, request);
  if (call == "ListAndWatch") return {.message = device_list(advertised, resource), .stays_open = true};
  if (call == "GetDevicePluginOptions") return {.message = plugin_options()};
  if (call == "PreStartContainer") return {};
  return {.status = GrpcStatus::unimplemented, .message = "gpunode has no method " + shorten(method, 100)};
}

}  // namespace gpunode
