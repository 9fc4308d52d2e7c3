#pragma once

#include "configure/settings.h"

// `text` is a valid JSON object, or blank. Call edit_text(), which also checks the result.
namespace gpunode {

Settings json_settings(std::string_view text);
std::string edit_json(std::string text, const Change& change);

}  // namespace gpunode
