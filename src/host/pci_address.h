#pragma once

#include <string>
#include <string_view>

namespace gpunode {

// The first PCI address in `text`, spelt as in sysfs: "0000:3b:00.0". "" if there is none.
std::string pci_address_in(std::string_view text);

}  // namespace gpunode
