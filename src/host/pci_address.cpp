#include "host/pci_address.h"

#include "base/format.h"
#include "base/pattern.h"

namespace gpunode {

std::string pci_address_in(std::string_view text) {
  // NVML pads the domain to eight digits. Xid lines give no function number; a GPU is function 0.
  static const Pattern address(R"((?:\b|GPU)([0-9a-fA-F]{4,8}):([0-9a-fA-F]{2}:[0-9a-fA-F]{2})(\.[0-7])?)");
  const auto found = address.find(text);
  if (!found) return {};
  return fmt::format("{:04x}:{}{}", to_unsigned((*found)[1], 16).value_or(0), lower((*found)[2]),
                     (*found)[3].empty() ? ".0" : (*found)[3]);
}

}  // namespace gpunode
