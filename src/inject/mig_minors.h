#pragma once

#include <map>
#include <string>

#include "host/host.h"

// The right to use a MIG instance is the right to read a device node, whose minor the driver publishes.
namespace gpunode {

constexpr std::string_view kMigMinorsPath = "/proc/driver/nvidia-caps/mig-minors";

// By capability: "gpu0/gi1/ci0/access".
using MigMinors = std::map<std::string, unsigned, std::less<>>;

MigMinors read_mig_minors(const Host& host);
std::string capability_node(unsigned minor);

}  // namespace gpunode
