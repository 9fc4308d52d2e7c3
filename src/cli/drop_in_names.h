#pragma once

#include <optional>
#include <span>

#include "base/text.h"
#include "cli/arguments.h"

// Called through a link of another name, gpunode answers as that program does.
namespace gpunode {

// The program that runs under the name kubectl-gpunode.
Program kubectl_plugin();
// Returns nothing if the program was not called by one of those names. It handles `gpunode hook` and `gpunode
// shim` too, since they start once for each container and skip the argument parser.
std::optional<int> run_by_name(std::span<char*> words);

}  // namespace gpunode
