#pragma once

#include <optional>
#include <string_view>

#include "driver/gpu.h"

// nvidia-smi prints one tree of keys, as text or as XML, and renames some with each driver.
namespace gpunode {

// `path` is below the GPU, in lower case with underscores: "ecc_errors/volatile/dram_uncorrectable".
void read_smi_field(std::string_view path, std::string_view value, Gpu& gpu);
// The health sections that are missing from a GPU's top-level keys, as with `nvidia-smi -d` or a cut file.
Strings missing_smi_parts(const Strings& keys);
// The NVML error code for a message of nvidia-smi.
std::optional<unsigned> nvml_error_in(std::string_view words);

}  // namespace gpunode
