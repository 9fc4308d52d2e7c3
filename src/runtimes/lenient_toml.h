#pragma once

#include <string>
#include <string_view>

namespace gpunode {

// Rewrites what the parser of containerd 1.x takes and TOML 1.0 does not: any bytes in a comment or a string,
// an inline table that spans lines, and more text on the line of a table's header.
std::string standard_toml_of(std::string_view text);

}  // namespace gpunode
