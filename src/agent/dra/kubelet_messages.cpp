#include "agent/dra/kubelet_messages.h"

#include <ctime>
#include <protozero/exception.hpp>

#include "agent/dra/claim_plan.h"
#include "agent/notice.h"
#include "base/format.h"
#include "net/protobuf.h"

namespace gpunode {
namespace dra_field {

// tests/e2e/test_kubelet_protocols.py checks the numbers.
constexpr uint32_t kPluginInfoType = 1, kPluginInfoName = 2, kPluginInfoEndpoint = 3,
                   kPluginInfoSupportedVersions = 4;
constexpr uint32_t kRegistrationStatusPluginRegistered = 1, kRegistrationStatusError = 2;
constexpr uint32_t kClaims = 1, kEntryKey = 1, kEntryValue = 2;  // of each request and response
constexpr uint32_t kClaimNamespace = 1, kClaimUid = 2, kClaimName = 3;
constexpr uint32_t kPreparedDevices = 1, kPreparedError = 2, kUnpreparedError = 1;
constexpr uint32_t kDeviceRequestNames = 1, kDevicePoolName = 2, kDeviceDeviceName = 3, kDeviceCdiIds = 4;
constexpr uint32_t kWatchDevices = 1, kIdentifierPoolName = 1, kIdentifierDeviceName = 2;
constexpr uint32_t kHealthDevice = 1, kHealthStatus = 2, kHealthLastUpdated = 3, kHealthMessage = 5;
constexpr int64_t kHealthy = 1, kUnhealthy = 2;

}  // namespace dra_field

namespace {

using protobuf::bytes_field;
using protobuf::integer_field;

std::string claim_entry(const PreparedClaim& claim, std::string_view value) {
  return bytes_field(dra_field::kClaims, bytes_field(dra_field::kEntryKey, claim.uid) +
                                             bytes_field(dra_field::kEntryValue, value));
}

// The kubelet rejects a whole reply whose text is not UTF-8.
std::string text_for_kubelet(std::string_view text) { return shorten(printable(text), kLongestNotice); }

}  // namespace

std::string plugin_info_message(std::string_view endpoint) {
  return bytes_field(dra_field::kPluginInfoType, "DRAPlugin") +
         bytes_field(dra_field::kPluginInfoName, kDraDriver) +
         bytes_field(dra_field::kPluginInfoEndpoint, endpoint) +
         bytes_field(dra_field::kPluginInfoSupportedVersions, "v1.DRAPlugin") +
         bytes_field(dra_field::kPluginInfoSupportedVersions, "v1alpha1.DRAResourceHealth");
}

Result<void> decode_registration_status(std::string_view message) {
  try {
    if (protobuf::integer(message, dra_field::kRegistrationStatusPluginRegistered) != 0) return {};
    return fail(printable(protobuf::text(message, dra_field::kRegistrationStatusError)));
  } catch (const protozero::exception& error) {
    return fail(fmt::format("its answer is not protobuf: {}", error.what()));
  }
}

Result<PreparedClaims> decode_claims_request(std::string_view message) {
  PreparedClaims claims;
  try {
    for (const std::string_view claim : protobuf::repeated(message, dra_field::kClaims)) {
      claims.push_back({.uid = protobuf::text(claim, dra_field::kClaimUid),
                        .claim_namespace = protobuf::text(claim, dra_field::kClaimNamespace),
                        .name = protobuf::text(claim, dra_field::kClaimName)});
    }
  } catch (const protozero::exception& error) {
    return fail(fmt::format("the request is not protobuf: {}", error.what()));
  }
  return claims;
}

std::string prepared_entry(const PreparedClaim& claim, std::string_view pool, const std::string& error) {
  if (!error.empty())
    return claim_entry(claim, bytes_field(dra_field::kPreparedError, text_for_kubelet(error)));
  std::string devices;
  for (const ClaimedDevice& device : claim.devices) {
    // A container names the request, never one of its alternatives.
    std::string fields = bytes_field(dra_field::kDeviceRequestNames, cut(device.request, "/").first) +
                         bytes_field(dra_field::kDevicePoolName, pool) +
                         bytes_field(dra_field::kDeviceDeviceName, device.name);
    for (const std::string& name : cdi_names_of(device))
      fields += bytes_field(dra_field::kDeviceCdiIds, name);
    devices += bytes_field(dra_field::kPreparedDevices, fields);
  }
  return claim_entry(claim, devices);
}

std::string unprepared_entry(const PreparedClaim& claim, const std::string& error) {
  return claim_entry(claim,
                     error.empty() ? "" : bytes_field(dra_field::kUnpreparedError, text_for_kubelet(error)));
}

std::string health_message(const DraNode& node, const PreparedClaims& claims, std::string_view pool) {
  std::map<std::string, Unfitness> states;
  for (const DraDevice& device : existing_devices(node.gpus))
    states[device.name] = unfitness_of(node, device);
  for (const PreparedClaim& claim : claims) {
    for (const ClaimedDevice& device : claim.devices) {
      const auto cause = node.withdrawn.find(device.address);
      states.try_emplace(device.name,
                         cause != node.withdrawn.end()
                             ? cause->second
                             : Unfitness{.id = "missing", .text = "the node has no such device now"});
    }
  }
  std::string message;
  for (const auto& [name, unfitness] : states) {
    const std::string device = bytes_field(dra_field::kIdentifierPoolName, pool) +
                               bytes_field(dra_field::kIdentifierDeviceName, name);
    message +=
        bytes_field(dra_field::kWatchDevices,
                    bytes_field(dra_field::kHealthDevice, device) +
                        integer_field(dra_field::kHealthStatus,
                                      unfitness.id.empty() ? dra_field::kHealthy : dra_field::kUnhealthy) +
                        integer_field(dra_field::kHealthLastUpdated, std::time(nullptr)) +
                        bytes_field(dra_field::kHealthMessage, text_for_kubelet(unfitness.text)));
  }
  return message;
}

}  // namespace gpunode
