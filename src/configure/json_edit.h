#pragma once

#include "configure/settings.h"

// `text` is a valid JSON object, or blank. edit_text() is the checked way in.
namespace gpunode {

Settings json_settings(std::string_view text);
std::string edit_json(std::string text, const Change& change);

}  // namespace gpunode
