#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/tree.h"
#include "inject/driver_parts.h"
#include "inject/shim/settings.h"
#include "runtimes/owner.h"

// What a container asks for. It is untrusted: names are matched against the node's, never made into paths.
namespace gpunode {

using Variables = std::map<std::string, std::string, std::less<>>;

struct GpuRequest {
  Strings devices;  // "all", indexes, UUIDs and CDI names; with none, it asks for the driver alone
  Strings imex_channels;
  Variables variables;
  bool is_privileged = false;
  bool shares_ipc = false;  // with the node, as a client of MPS has to
  Strings volumes;          // the destinations of its own mounts
  Owner owner;  // its pod, or Docker, as far as the configuration shows; only for the wording of a fix
};

// A quick test without parsing. If it is false, read_request() would find no request.
bool may_hold_request(std::string_view config_text, const ShimSettings& settings);
// std::nullopt for a container that wants no GPU.
std::optional<GpuRequest> read_request(const Tree& config, const ShimSettings& settings);
[[nodiscard]] Result<Capabilities> wanted_capabilities(const Variables& variables);
// "" if it is not set.
std::string_view variable(const Variables& variables, std::string_view name);

}  // namespace gpunode
