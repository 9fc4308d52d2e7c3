#pragma once

#include "host/host.h"
#include "remedy/change.h"

namespace gpunode {

// Removes those of the paths that exist, each with all that is in it, and then those of `if_empty` that are
// empty directories. It follows no link at the end of a path or below it, and enters no other file system.
NodeChange find_removal(const Host& host, Strings paths, Strings if_empty = {});

}  // namespace gpunode
