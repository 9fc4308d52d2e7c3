#pragma once

#include <string_view>

#include "snapshot/snapshot.h"

namespace gpunode {

// Records the last version mismatch that Fabric Manager logged in `text`.
void parse_fabric_log(std::string_view text, std::string_view path, Fabric& fabric);

}  // namespace gpunode
