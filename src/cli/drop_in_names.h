#pragma once

#include <optional>
#include <span>

#include "base/text.h"
#include "cli/arguments.h"

// Called through a link of another name, gpunode answers as that program does.
namespace gpunode {

// The names that `gpunode drop-in install` creates.
Strings drop_in_names();

// What gpunode is under the name kubectl-gpunode.
Program kubectl_plugin();
// Nothing if the program was called by no such name. It handles `gpunode hook` and `gpunode shim` too, since
// they start once for each container and do without the parser.
std::optional<int> run_by_name(std::span<char*> words);

}  // namespace gpunode
