#pragma once

#include <string_view>

namespace gpunode {

std::string_view build_version();

}  // namespace gpunode
