#pragma once

#include <string>

#include "net/tls_connection.h"

namespace gpunode {

// Where the API server is, and the credentials for it.
struct ApiAccess : TlsPeer {
  std::string path_prefix, token;
};

bool runs_in_cluster();
// Reads the current context of a kubeconfig file, or the pod's service account if `kubeconfig` is "". Tokens
// and certificates are rotated on disk, so read them again for each connection.
[[nodiscard]] Result<ApiAccess> read_api_access(const std::string& kubeconfig);

}  // namespace gpunode
