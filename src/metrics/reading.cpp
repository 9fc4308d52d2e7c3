#include "metrics/reading.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"

namespace gpunode {

std::string nvml_bus_id(std::string_view address) {
  if (address.empty()) return {};
  std::string id = fmt::format("{:0>16}", address);
  std::ranges::transform(id, id.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::toupper(letter)); });
  return id;
}

}  // namespace gpunode
