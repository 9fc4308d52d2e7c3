#pragma once

#include <string>

namespace gpunode {

struct MigManagerSettings {
  bool is_on = false;
  std::string layouts_file;  // "" for the built-in layouts alone
  std::string default_name;  // for a node without the label; "" to leave it alone
};

}  // namespace gpunode
