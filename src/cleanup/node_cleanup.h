#pragma once

#include <functional>
#include <string>

#include "remedy/executor.h"
#include "snapshot/snapshot.h"

// `gpunode cleanup` on one node: takes back what `prepare` and the agent did.
namespace gpunode {

struct CleanupRequest {
  std::string directory;  // where `prepare` put gpunode
  std::string kubelet_root;
  bool keeps_installation = false;    // the program, its edits and its state belong to a package
  std::string kubeconfig, node_name;  // without a name, the Node is left alone
  ExecutorSettings executor;
  std::function<void(const std::string&)> print;
};

// Returns why it stopped; nothing if the node is clean, or in a dry run could be. It changes nothing while a
// pod needs what it would remove.
Strings clean_up_node(const Host& host, const Snapshot& snapshot, const CleanupRequest& request);

}  // namespace gpunode
