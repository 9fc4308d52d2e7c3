#pragma once

#include <optional>
#include <string_view>

#include "host/host.h"

namespace gpunode {

// A non-blocking connection to a socket of the node. Links resolve inside the root.
[[nodiscard]] Result<UniqueFd> connect_under(const Host& host, std::string_view path);
// Fails if the path exists.
[[nodiscard]] Result<UniqueFd> listen_under(const Host& host, std::string_view path);
// The PID of the listener, or 0 if it is outside our PID namespace or too busy. Nothing if none listens.
std::optional<int> listener_at(const Host& host, std::string_view path);

}  // namespace gpunode
