#pragma once

#include <string_view>

#include "snapshot/snapshot.h"

namespace gpunode {

// Records the last version mismatch that Fabric Manager logged in `text`.
void parse_fabric_log(std::string_view text, std::string_view path, Fabric& fabric);
// Adds the errors that it has logged in this boot, since it last started.
void find_fabric_errors(std::string_view text, const std::string& path, const System& system, Fabric& fabric);

}  // namespace gpunode
