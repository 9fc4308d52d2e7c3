#pragma once

#include <string>
#include <string_view>

#include "host/host.h"

// An image may carry a newer libcuda, made to run on certain older kernel drivers.
namespace gpunode {

constexpr std::string_view kCompatDirectory = "/usr/local/cuda/compat";

// `note` is the library's section .note.cuda.fwd_compatibility, or "" if it has none.
bool compat_serves(std::string_view compat_version, std::string_view note, std::string_view driver_version);
// Whether `directory` holds exactly one libcuda, and it works with this driver.
bool has_usable_compat(const Host& image, const std::string& directory, std::string_view driver_version);

}  // namespace gpunode
