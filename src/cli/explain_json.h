#pragma once

#include <string>
#include <string_view>

#include "base/tree.h"
#include "knowledge/explain.h"

namespace gpunode {

constexpr std::string_view kConfirmCommand = "gpunode doctor";

// A gpunode.explain/1 document.
Tree explanation_to_json(const Explanation& explanation, const std::string& suggestion);

}  // namespace gpunode
