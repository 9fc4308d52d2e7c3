#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "python/layout.h"

namespace gpunode {

struct PythonPackage {
  std::string name, version;  // the name in lower case, with hyphens
  std::string site, record;   // `record` is its .dist-info directory, or its file in conda-meta
  std::string build;          // conda's build string
};

// The version that a package asks of another: "nvidia-cudnn-cu12", "==", "9.1.0.70".
struct Requirement {
  std::string name, comparison, version;
  bool is_optional = false;  // it belongs to an extra
};

// What is installed in an environment. It comes from the names of files, so it costs one listing a directory.
class InstalledPackages {
 public:
  InstalledPackages(const Host& root, const PythonLayout& layout, Strings& problems);

  // The first in the order of sys.path whose name fits the shell pattern.
  [[nodiscard]] const PythonPackage* find(std::string_view pattern) const;
  [[nodiscard]] const PythonPackage* find_conda(std::string_view pattern) const;
  // The directory that `import module` would read; "" if there is none.
  [[nodiscard]] std::string find_module(std::string_view module) const;
  // Those that name a version of one of NVIDIA's packages.
  [[nodiscard]] std::vector<Requirement> nvidia_requirements(const PythonPackage& package) const;

 private:
  const Host* root_;
  Strings sites_;
  std::vector<PythonPackage> distributions_, conda_;
};

// Text from an environment's files enters a snapshot only through this: the start of it that could be a
// version.
std::string version_word(std::string_view text);

}  // namespace gpunode
