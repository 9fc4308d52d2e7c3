#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpunode {

// Who gives the node's GPUs to pods: nobody, the device plugin, or the DRA driver.
enum class AgentMode : uint8_t { watch, plugin, dra };
constexpr auto names_of(AgentMode /*tag*/) {
  return std::to_array<std::string_view>({"watch", "plugin", "dra"});
}

}  // namespace gpunode
