#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/interruption.h"
#include "fleet/kubectl/agents.h"
#include "knowledge/fix_route.h"

// Runs any command in an agent's pod, as the child of `gpunode relay`. That gives it the caller's files, and
// ends it when the caller goes, which `kubectl exec` alone does not.
//
// The request is the first line of the relay's standard input. What follows is typed, or is kStopMark. Each
// line of its standard output is kFrameMark and JSON, with `output`, `errors`, `files` and `exit_code`, or
// with nothing as a sign of life.
namespace gpunode {

constexpr char kFrameMark = '\x1e', kStopMark = '\x03';
constexpr size_t kMaxRelayedSize = size_t{64} << 20U;

// How a command leaves the pod for the node's own namespaces.
struct NodeEntry {
  std::string root;     // where the pod has the node's files
  std::string program;  // the node's copy of gpunode; "" if it has none
  GPUNODE_FIELDS(root, program)
};

struct RelayRequest {
  RemoteCaller caller;
  Strings files;  // the content of each; "" for one that the command writes
  bool outlives_caller = false;
  std::optional<NodeEntry> on_node;
  GPUNODE_FIELDS(caller, files, outlives_caller, on_node)
};
// The name under which the command finds the request's file with this index.
std::string relayed_file_path(size_t index);

struct RelayCall {
  Strings command;  // starting with the program, which in the pod is always gpunode
  RelayRequest request;
  bool is_brief = true;  // else kubectl's timeout limits only the silence
  const Interruption* interruption = nullptr;
  // With these, nothing is collected. False ends the command.
  std::function<bool(const std::string&)> on_output, on_errors;
};

struct RelayResult {
  int exit_code = 0;
  std::string output, errors;
  Strings files;  // "" for one that was not written
};
// Fails with EACCES if the user may not exec in the pod. Safe in several threads.
[[nodiscard]] Result<RelayResult> relay_to_agent(const Kubectl& kubectl, const ClusterNode& node,
                                                 RelayCall call);

// `gpunode relay`.
[[nodiscard]] Result<void> serve_relay(const Strings& command);

}  // namespace gpunode
