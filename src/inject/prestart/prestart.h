#pragma once

#include "base/tree.h"
#include "host/host.h"
#include "inject/shim/request.h"

// Gives GPUs to a container that the runtime has created and not yet started. Both functions leave this
// process, which must have one thread, in the container's namespaces. They return warnings, and an error
// names the cause and its fix.
namespace gpunode {

// `state` is an OCI state. It needs "pid", and "bundle" or "root".
[[nodiscard]] Result<Strings> add_gpus_to_container(const Host& host, const ShimSettings& settings,
                                                    const GpuRequest& request, const Tree& state);
// The same with the site's settings and the request in `config`, the container's config.json. Does nothing if
// the container asks for no GPU.
[[nodiscard]] Result<Strings> add_requested_gpus(const Tree& state, const Tree& config);

}  // namespace gpunode
