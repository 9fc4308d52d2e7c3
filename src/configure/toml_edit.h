#pragma once

#include "configure/settings.h"

namespace gpunode {

// Keeps the text's style of tables, indentation and line endings. Call edit_text(), which also checks the
// result.
std::string edit_toml(std::string text, Syntax syntax, const Change& change);

}  // namespace gpunode
