#pragma once

#include "inject/container_cli/call.h"

namespace gpunode {

struct ContainerCliAnswer {
  std::string output;
  Strings warnings;
};

// Runs configure, list or info. An error starts with libnvidia-container's kind, as in "device error: ", and
// goes on with the cause and its fix.
[[nodiscard]] Result<ContainerCliAnswer> run_container_cli_call(const ContainerCliCall& call);

}  // namespace gpunode
