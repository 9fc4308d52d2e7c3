#pragma once

#include <optional>

#include "snapshot/network.h"

namespace gpunode {

// What the variables of Slurm, torchrun, MPI and the like say; nothing if they do not tell.
std::optional<bool> spans_nodes(const Environment& variables);
// Whether the variables show that a job has to do with the network between nodes.
bool shows_network_use(const Environment& variables);
bool has_rdma_devices(const Host& host);

// `root` has the files that the job sees. Without `pid`, the rest is read for a program on the node itself.
JobNetwork read_job_network(const Host& host, const Host& root, const Environment& variables,
                            std::optional<int> pid);

}  // namespace gpunode
