#pragma once

#include <string>
#include <vector>

#include "python/packages.h"

namespace gpunode {

// How one build of a framework gets at CUDA's libraries.
struct LibraryNeeds {
  std::string library;  // the framework's own, which is linked with them or opens them
  Strings opened;       // those that it opens by name, without their versions: "libcudnn"
  std::string cuda, cudnn;
  std::vector<Requirement> requirements;
  bool finds_wheels = false;  // it looks in the nvidia-* wheels for what the loader does not find
  Strings preloaded;          // those that it takes from the wheels before the loader is asked
};

struct LibrarySearch {
  const Host* root;
  const PythonLayout* layout;
  const InstalledPackages* packages;
  const Loader* loader;
  const Strings* mapped;
};

// Each library that the framework needs, or that those need in turn, with the copy that it would get.
std::vector<CudaLibrary> resolve_cuda_libraries(const LibrarySearch& search, const LibraryNeeds& needs,
                                                Strings& problems);

}  // namespace gpunode
