#pragma once

#include "host/rdma_roles.h"
#include "snapshot/network.h"

// A total in a counter proves nothing, and a port that is down may never have had a cable. So whatever scans
// again and again keeps what it saw of each port in one file, and every scan compares with that.
namespace gpunode {

constexpr std::string_view kPortHistoryPath = "/run/gpunode/ports.json";
constexpr int64_t kPortWindowSeconds = 3600;

// Empty if the file is missing, damaged, or from another boot.
std::vector<PortHistory> recall_ports(const Host& host, const std::string& boot);
[[nodiscard]] Result<void> remember_ports(const Host& host, const std::string& boot,
                                          const std::vector<PortHistory>& ports);

// Adds a reading, and drops those that no longer matter.
void add_reading(PortHistory& history, CounterReading reading);

}  // namespace gpunode
