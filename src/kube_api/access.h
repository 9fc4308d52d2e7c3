#pragma once

#include <string>

#include "base/result.h"

namespace gpunode {

// Where the API server is, how to know it, and how to be known to it.
struct ApiAccess {
  std::string host, port, path_prefix;
  std::string server_name;  // that its certificate must have: a name or an IP address
  std::string authority;    // PEM, as the next two are
  std::string certificate, key;
  std::string token;
};

bool runs_in_cluster();
// From a kubeconfig file's current context, or with "" from the pod's service account. Tokens and
// certificates are rotated on disk, so the result serves one conversation.
[[nodiscard]] Result<ApiAccess> read_api_access(const std::string& kubeconfig);

}  // namespace gpunode
