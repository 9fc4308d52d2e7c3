#pragma once

#include <string_view>

#include "snapshot/snapshot.h"

namespace gpunode {

// Notes Fabric Manager's last complaint about versions in some lines of its log.
void parse_fabric_log(std::string_view text, std::string_view path, Fabric& fabric);

}  // namespace gpunode
