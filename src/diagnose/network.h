#pragma once

#include <string>
#include <vector>

#include "diagnose/findings.h"
#include "diagnose/node.h"

// What the rules about the network share.
namespace gpunode {

using PortList = std::vector<const PlacedPort*>;

// What keeps NCCL from using RDMA.
enum class Obstacle : uint8_t { none, no_port, disabled, no_device, no_library, no_match };

struct NcclChoice {
  NcclAnswer answer;
  Obstacle obstacle = Obstacle::none;
  PortList open;    // the active ports that the job can open
  PortList chosen;  // those that NCCL takes
};
// Follows NCCL's own choice of ports and interfaces.
NcclChoice choose_as_nccl(const Node& node, const JobNetwork& job);
// Whether a list such as NCCL_IB_HCA or NCCL_SOCKET_IFNAME takes this name.
bool nccl_list_takes(std::string_view list, std::string_view name, std::optional<int64_t> port = {});

NetworkSummary summarize_network(const Node& node);

const RdmaAdapter& adapter_of(const Node& node, const PlacedPort& port);
// "mlx5_3:1 (0000:5e:00.0)"
std::string label_of(const PlacedPort& port);
// "rail 3, GUID 0xa088c20300adeab8, nearest GPU 0000:5d:00.0"
std::string whereabouts_of(const PlacedPort& port);
// The latest message of a kind about this adapter, or null.
const KernelEvent* last_adapter_event(const Node& node, EventKind kind, const std::string& address);

void check_ports(const Node& node, Findings& out);
void check_adapters(const Node& node, Findings& out);
// The node's own settings, and containers that do not run. check_job_network() has the other jobs.
void check_nccl_settings(const Node& node, Findings& out);

}  // namespace gpunode
