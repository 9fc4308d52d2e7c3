#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "host/loader.h"

// A Python environment and its GPU frameworks, read as data. Nothing of it is imported or run.
namespace gpunode {

// A library of the CUDA toolkit, cuDNN or NCCL that a framework needs.
struct CudaLibrary {
  std::string soname, needed_by;
  Fact<LoadedLibrary> pick;  // absent if nothing would find it
  std::string version;       // of the pick; "" if that is not known
  std::string wanted;        // the oldest version that the framework asks for
  std::string requirement;   // for pip: "nvidia-cudnn-cu12==9.1.0.70"
  // A symbol that `needed_by` uses and the pick lacks; "" if it has all; none if they were not compared.
  std::optional<std::string> missing_symbol;
  std::string own;    // the environment's own copy
  std::string other;  // if it is missing: a copy off the loader's path, or of another major version
  GPUNODE_FIELDS(soname, needed_by, pick, version, wanted, requirement, missing_symbol, own, other)
};

struct Framework {
  std::string name;  // the module: "torch", "jaxlib", "tensorflow", "cupy" or "onnxruntime"
  std::string version, directory;
  std::string installer;   // "pip", "uv" or "conda"
  Fact<std::string> cuda;  // "12.4" or "12"; absent for a build without CUDA
  std::string why_no_cuda;
  bool has_unused_gpu_package = false;  // so it was meant for the GPU
  Strings gpu_code;                     // "sm_86" for machine code, "compute_90" for PTX
  std::string gpu_code_source;
  bool compiles_kernels = false;  // at run time, for whichever GPU it finds
  Strings companions;             // installed packages that must be of the same build
  Strings obstacles;              // installed packages that must go before another build comes
  std::vector<CudaLibrary> libraries;
  GPUNODE_FIELDS(name, version, directory, installer, cuda, why_no_cuda, has_unused_gpu_package, gpu_code,
                 gpu_code_source, compiles_kernels, companions, obstacles, libraries)
};

struct PythonEnvironment {
  std::string interpreter, prefix;
  std::string conda;  // the program that manages it: "conda", "mamba" or "micromamba"; "" if none does
  std::vector<Framework> frameworks;
  Strings problems;  // what could not be read
  GPUNODE_FIELDS(interpreter, prefix, conda, frameworks, problems)
};

// How Python is, or would be, started.
struct PythonLaunch {
  std::string path;  // an interpreter, an environment's directory, or a name to look for in PATH
  Environment variables;
  std::string working_directory = "/";
  Strings mapped;  // the files that it has mapped, if it runs
};

// The interpreter that `python` starts with these variables, or "".
std::string find_default_python(const Host& root, const PythonLaunch& launch);
// ENOENT if the path names no Python. If any framework is mapped, the others are left out.
[[nodiscard]] Result<PythonEnvironment> read_python_environment(const Host& root, const PythonLaunch& launch);

}  // namespace gpunode
