#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "remedy/executor.h"
#include "snapshot/snapshot.h"

// `gpunode prepare`: installs gpunode on the node, and gives the kubelet's runtime a way to inject GPUs.
namespace gpunode {

enum class RuntimeSetup : uint8_t { leave, configure, restart };
constexpr auto names_of(RuntimeSetup /*tag*/) {
  return std::to_array<std::string_view>({"leave", "configure", "restart"});
}

// Whether a pod that was given no GPU can take them through the nvidia handler.
enum class HandlerSetup : uint8_t { leave, closed, open };
constexpr auto names_of(HandlerSetup /*tag*/) {
  return std::to_array<std::string_view>({"leave", "closed", "open"});
}

struct PrepareRequest {
  std::string directory;  // where gpunode is installed
  RuntimeSetup runtime = RuntimeSetup::configure;
  HandlerSetup handler = HandlerSetup::leave;
  Seconds restart_timeout{60};
  ExecutorSettings executor;
  std::function<void(const std::string&)> print;  // one line about a step
  std::function<void(const Plan&)> print_edit;
};

struct PrepareResult {
  std::string error;  // "" if nothing went wrong
  // The agent reports the node's state, so it has to start after most errors. This is for those after which
  // it could not give containers a GPU.
  bool is_fatal = false;
};

PrepareResult prepare_node(const Host& host, const Snapshot& snapshot, const PrepareRequest& request);

}  // namespace gpunode
