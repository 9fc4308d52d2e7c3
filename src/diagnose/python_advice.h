#pragma once

#include <string>

#include "diagnose/program.h"

// Commands for an environment's own installer.
namespace gpunode {

// "PyTorch 2.5.1"
std::string title_of(const Framework& framework);

// The steps that install a build for these GPUs and this major version of CUDA, or say that there is none.
void advise_other_build(Draft& draft, const GpuProgram& program, const Framework& framework, int64_t cuda);
// Installs the libraries, in the versions that the framework asks for.
FixStep install_libraries(const GpuProgram& program, const Framework& framework,
                          const std::vector<const CudaLibrary*>& libraries);

}  // namespace gpunode
