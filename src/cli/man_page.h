#pragma once

#include <string>
#include <vector>

#include "cli/outline.h"

namespace gpunode {

struct ManPage {
  std::string file_name;  // "gpunode-cdi-generate.1"
  std::string roff;
};

// One page for the program, and one for each command at any depth.
std::vector<ManPage> man_pages(const CommandOutline& program);

}  // namespace gpunode
