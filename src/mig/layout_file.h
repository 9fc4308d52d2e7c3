#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/tree.h"
#include "mig/layout.h"

// The configuration file of NVIDIA's mig-parted.
namespace gpunode {

// The whole file is checked. An error names the place in it.
[[nodiscard]] Result<std::vector<MigLayout>> parse_layout_file(std::string_view bytes);

// The file's layout of that name, or else the built-in one. `file` is for errors, and "" if there is none.
// Without a name, it is the file's only layout.
[[nodiscard]] Result<MigLayout> select_layout(std::string_view bytes, const std::string& file,
                                              const std::string& name);

// A file with one layout, which the GPUs have now.
Tree export_layout(const std::vector<NodeGpu>& gpus, const std::string& name);

}  // namespace gpunode
