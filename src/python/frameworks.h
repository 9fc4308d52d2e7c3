#pragma once

#include <vector>

#include "python/cuda_libraries.h"

namespace gpunode {

// What a framework's files say about its build.
struct FrameworkBuild {
  Framework framework;  // without its libraries
  LibraryNeeds needs;
};

std::vector<FrameworkBuild> read_frameworks(const Host& root, const PythonLayout& layout,
                                            const InstalledPackages& packages);

}  // namespace gpunode
