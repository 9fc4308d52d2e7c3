#pragma once

#include <string>

#include "net/tls_connection.h"

namespace gpunode {

// Where the API server is, and the credentials for it.
struct ApiAccess : TlsPeer {
  std::string path_prefix, token;
};

bool runs_in_cluster();
// From a kubeconfig file's current context, or with "" from the pod's service account. Tokens and
// certificates are rotated on disk, so the result serves one conversation.
[[nodiscard]] Result<ApiAccess> read_api_access(const std::string& kubeconfig);

}  // namespace gpunode
