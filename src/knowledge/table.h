#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpunode {

// The text of a file in data/, which the build compiles in.
std::string_view embedded_file(std::string_view name);

// The rows of a tab-separated file in data/, without its header and its "#" comments.
// Every row has as many cells as the header.
std::vector<Views> read_table(std::string_view name);

}  // namespace gpunode
