#pragma once

#include <string>

#include "python/environment.h"

namespace gpunode {

// Where an interpreter looks for packages, by the rules of Python's `site` module.
struct PythonLayout {
  std::string interpreter, prefix;
  Strings sites;  // those that exist, in the order of sys.path
  bool made_by_uv = false;
};

// ENOENT if the path names no Python.
[[nodiscard]] Result<PythonLayout> find_python_layout(const Host& root, const PythonLaunch& launch);

}  // namespace gpunode
