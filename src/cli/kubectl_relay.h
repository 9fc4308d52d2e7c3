#pragma once

#include <string>

#include "cli/fleet_command.h"
#include "cli/relayed_command.h"

// Runs a command of `kubectl gpunode` on one node or on many, and shows the answers. An int is an exit code.
namespace gpunode {

struct PluginOptions {
  Kubectl kubectl;
  NodeFilter nodes;
  std::string pod_namespace;
  size_t parallel = 16;
  FleetOutput fleet;

  [[nodiscard]] RemoteCaller caller() const {
    return {.kubectl_flags = kubectl.access_flags(), .agent_namespace = nodes.agent_namespace};
  }
};

// EINVAL is the user's mistake.
int print_plugin_failure(const Error& error);

// `typed` is NAME or node/NAME. `sought` is what the user may have meant, for the error.
[[nodiscard]] Result<int> relay_to_node(const PluginOptions& options, RelayedLine& line,
                                        const std::string& typed, std::string_view sought = "node");
[[nodiscard]] Result<int> relay_to_nodes(const PluginOptions& options, RelayedLine& line);
// Any program, outside the agent's pod.
[[nodiscard]] Result<int> run_on_node(const PluginOptions& options, const std::string& typed,
                                      const Strings& command);
// Groups the nodes' answers to a command whose JSON `fleet` reads.
[[nodiscard]] Result<int> show_grouped_answers(const PluginOptions& options, const Strings& command);

// `gpunode relay`, the other end.
int run_relay(const Strings& command);

}  // namespace gpunode
