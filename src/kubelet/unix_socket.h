#pragma once

#include <string_view>

#include "host/host.h"

namespace gpunode {

// A non-blocking connection to a socket of the node. Links resolve inside the root.
[[nodiscard]] Result<UniqueFd> connect_under(const Host& host, std::string_view path);

}  // namespace gpunode
