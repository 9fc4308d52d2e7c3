#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpunode {

// Who logged a line, as far as the line says.
struct LogOrigin {
  std::string host;
  std::optional<int> rank;  // the program's own number, or else Slurm's task
  std::optional<int> task;  // Slurm's; one task may run several ranks
  std::string gpu;          // a PCI address, or "cuda:5" for a device as the process counts them
  std::string time;         // as it was logged
  std::string adapter;      // an RDMA device, or its PCI address in the kernel's lines
  std::string peer;         // the other end of a connection: an address or a host

  [[nodiscard]] bool is_placed() const { return rank || !host.empty(); }
};

// Reads the prefixes of srun, slurmstepd, torchrun, NCCL, mpirun, UCX, Ray, vLLM, pdsh and syslog, in text
// from a LogCleaner.
LogOrigin read_origin(std::string_view line);
// The same for the rank or the peer alone, at a fraction of the cost.
std::optional<int> read_rank(std::string_view line);
std::string_view read_peer(std::string_view line);

// One program logs a host's full name, and another only its first part.
bool is_same_host(std::string_view one, std::string_view other);

// Fills the gaps in `origin` from `other`, unless they name different hosts or ranks.
void complete_origin(LogOrigin& origin, const LogOrigin& other);

}  // namespace gpunode
