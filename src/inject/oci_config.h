#pragma once

#include <cstddef>
#include <string>

#include "base/result.h"
#include "base/tree.h"

// The JSON documents of the OCI runtime specification: a bundle's config.json, and a container's state.
namespace gpunode {

constexpr size_t kMaxOciDocumentSize = size_t{64} << 20U;

[[nodiscard]] Result<Tree> read_oci_config(const std::string& path);
// The container's state, which a runtime gives to a hook on standard input.
[[nodiscard]] Result<Tree> read_oci_state();

}  // namespace gpunode
