#pragma once

#include <string>

#include "cli/options.h"
#include "snapshot/snapshot.h"

// The two steps of `gpunode prepare`. Each tells standard output what it does.
namespace gpunode {

// Puts this program into a directory of the node, with the link gpunode-runtime beside it.
[[nodiscard]] Result<void> install_self(const Host& host, const std::string& directory);

struct EngineSetup {
  std::string directory;  // as given to install_self()
  bool may_restart = false;
  double restart_seconds = 60;
};
// Gives the kubelet's engine a way to inject GPUs, if it has none.
[[nodiscard]] Result<void> set_up_engine(const Host& host, const Snapshot& snapshot,
                                         const EngineSetup& setup);

// One line of the account.
void tell_step(const std::string& text);

}  // namespace gpunode
