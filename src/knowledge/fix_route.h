#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/fields.h"
#include "base/text.h"
#include "knowledge/fix_step.h"

// Advice is written for a shell on the node. This rewrites it for a reader who has only kubectl.
namespace gpunode {

// A command of gpunode that `kubectl gpunode` has too.
struct RelayedCommand {
  enum class Reach : uint8_t {
    local,     // it needs no node
    one,       // it needs a node's name
    selected,  // a name, or --selector
    all,       // without either, it runs on every node
  };
  enum class Length : uint8_t {
    brief,
    open,      // it has limits of its own, and ends with its caller
    changing,  // it changes the node, so it is left to finish if the connection is lost
  };
  std::string_view name;  // "cdi list"
  Reach reach = Reach::one;
  Length length = Length::brief;
  std::string_view on_node;   // flags and operands with which it has to leave the agent's pod
  std::string_view left_out;  // flags that it does not have through kubectl
  std::string_view added;     // a flag that it always gets
};
std::span<const RelayedCommand> relayed_commands();

struct RemoteCaller {
  std::string node;             // the Node's name; "" if the advice is for no particular one
  Strings kubectl_flags;        // those that choose the cluster
  std::string agent_namespace;  // if the caller had to name it
  bool has_terminal = false;    // its answers come on standard input
  GPUNODE_FIELDS(node, kubectl_flags, agent_namespace, has_terminal)
};
// For this process and those that it starts. Call it before any thread starts.
void set_remote_caller(const RemoteCaller& caller);
std::optional<RemoteCaller> remote_caller();

// The command that has the same effect from the caller's machine. One that belongs in a workload stays.
std::string route_command(const RemoteCaller& caller, const FixStep& step);
// The same if this process has a remote caller, and otherwise the command as it is.
std::string command_for_reader(const FixStep& step);

}  // namespace gpunode
