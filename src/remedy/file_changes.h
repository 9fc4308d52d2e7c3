#pragma once

#include <functional>
#include <string>

#include "inject/repairs.h"
#include "knowledge/action.h"
#include "remedy/change.h"

// What the actions that change only files do on a real node.
namespace gpunode {

struct RepairedNode {
  const Host* host = nullptr;
  std::function<Result<NodeAccess>()> access;  // called for each step, so that each has the whole timeout
  std::function<void(const std::string&)> warn;
};

// `node` must outlive the change.
[[nodiscard]] Result<NodeChange> find_file_change(const RepairedNode& node, const Action& action,
                                                  ChangeUse use);

// Copies the running program into a directory of the node, with the link gpunode-runtime beside it.
[[nodiscard]] Result<NodeChange> find_program_change(const Host& host, const action::InstallProgram& install);

// `binary` is the handler's program; "" for the gpunode-runtime beside the node's gpunode.
[[nodiscard]] Result<NodeChange> find_runtime_change(const Host& host,
                                                     const action::ConfigureRuntime& configure,
                                                     const std::string& binary = "");

}  // namespace gpunode
