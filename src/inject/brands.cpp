#include "inject/brands.h"

#include <array>

namespace gpunode {

std::string_view brand_name(std::optional<unsigned> brand) {
  // In the order of nvmlBrandType_t.
  constexpr std::array kNames = {"unknown",   "quadro",    "tesla",  "nvs",        "grid",    "geforce",
                                 "titan",     "vapps",     "vpc",    "vcs",        "vws",     "cloudgaming",
                                 "quadrortx", "nvidiartx", "nvidia", "geforcertx", "titanrtx"};
  return kNames.at(brand && *brand < kNames.size() ? *brand : 0);
}

bool is_consumer_gpu(const Gpu& gpu) {
  const std::string_view brand = brand_name(gpu.brand);
  return brand.starts_with("geforce") || brand.starts_with("titan") || contains(gpu.name, "GeForce");
}

}  // namespace gpunode
