#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

// Calls `take` for each element in order, with its path below the root ("gpu/pci/pci_bus") and its text, or
// else its id attribute. Entities of a DTD are never loaded or expanded.
using XmlTaker = std::function<void(std::string_view path, std::string_view value)>;
[[nodiscard]] Result<void> for_each_xml_element(std::string_view text, const XmlTaker& take);

}  // namespace gpunode
