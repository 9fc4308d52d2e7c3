#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "host/pci.h"

namespace gpunode {

// Joins the listings of lspci, with any of -v, -nn, -D and -x, by the devices' addresses.
class LspciReader {
 public:
  void add_line(std::string_view line);
  [[nodiscard]] PciBus finish() const;

 private:
  struct Listed {
    PciDevice device;
    bool is_gpu = false, is_nvswitch = false, redirects = false;
    std::string secondary_bus;  // of a bridge: "0000:3b"
    unsigned regions = 0;
  };
  void add_detail(std::string_view line);
  [[nodiscard]] const Listed* bridge_above(const Listed& listed) const;

  std::map<std::string, Listed> devices_;
  Listed* current_ = nullptr;
};

}  // namespace gpunode
