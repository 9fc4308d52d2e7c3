#pragma once

#include "configure/settings.h"

namespace gpunode {

// Follows the text's own way to spell tables, indent keys and end lines. edit_text() is the checked way in.
std::string edit_toml(std::string text, Syntax syntax, const Change& change);

}  // namespace gpunode
