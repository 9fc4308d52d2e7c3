#pragma once

#include <map>
#include <string>

#include "host/host.h"

// A process may use a MIG instance if it can read its capability device. The driver lists their minor
// numbers.
namespace gpunode {

constexpr std::string_view kMigMinorsPath = "/proc/driver/nvidia-caps/mig-minors";

// The key is a capability, such as "gpu0/gi1/ci0/access".
using MigMinors = std::map<std::string, unsigned, std::less<>>;

MigMinors read_mig_minors(const Host& host);
std::string capability_node(unsigned minor);

}  // namespace gpunode
