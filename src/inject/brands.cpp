#include "inject/brands.h"

#include <array>

namespace gpunode {

std::string_view brand_label(std::optional<unsigned> brand) {
  // In the order of nvmlBrandType_t.
  constexpr std::array kNames = {"Unknown",   "Quadro",    "Tesla",  "NVS",        "GRID",    "GeForce",
                                 "TITAN",     "VApps",     "VPC",    "VCS",        "VWS",     "CloudGaming",
                                 "QuadroRTX", "NvidiaRTX", "Nvidia", "GeForceRTX", "TitanRTX"};
  return kNames.at(brand && *brand < kNames.size() ? *brand : 0);
}

bool is_consumer_gpu(const Gpu& gpu) {
  const std::string brand = lower(brand_label(gpu.brand));
  return brand.starts_with("geforce") || brand.starts_with("titan") || contains(gpu.name, "GeForce") ||
         contains(lower(gpu.name), "titan");
}

}  // namespace gpunode
