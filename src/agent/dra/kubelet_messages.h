#pragma once

#include <string>
#include <vector>

#include "agent/dra/devices.h"
#include "runtimes/prepared_claims.h"

// The messages of k8s.io/kubelet/pkg/apis: pluginregistration/v1, dra/v1 and dra-health/v1alpha1.
namespace gpunode {

constexpr std::string_view kGetInfoMethod = "/pluginregistration.Registration/GetInfo";
constexpr std::string_view kNotifyMethod = "/pluginregistration.Registration/NotifyRegistrationStatus";
constexpr std::string_view kPrepareMethod = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources";
constexpr std::string_view kUnprepareMethod =
    "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources";
constexpr std::string_view kHealthMethod = "/v1alpha1.DRAResourceHealth/NodeWatchResources";

std::string plugin_info_message(std::string_view endpoint);
// An error has the kubelet's reason.
[[nodiscard]] Result<void> decode_registration_status(std::string_view message);

// The claims have only their names and UIDs.
[[nodiscard]] Result<PreparedClaims> decode_claims_request(std::string_view message);
// One claim's part of a reply.
std::string prepared_entry(const PreparedClaim& claim, std::string_view pool, const std::string& error);
std::string unprepared_entry(const PreparedClaim& claim, const std::string& error);

// The devices that exist, and those that claims have.
std::string health_message(const DraNode& node, const PreparedClaims& claims, std::string_view pool);

}  // namespace gpunode
