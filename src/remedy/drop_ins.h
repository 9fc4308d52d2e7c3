#pragma once

#include <array>
#include <string>
#include <string_view>

#include "host/host.h"

// Links by which gpunode answers to the names of the NVIDIA Container Toolkit's programs.
namespace gpunode {

constexpr auto kDropInNames =
    std::to_array<std::string_view>({"nvidia-cdi-hook", "nvidia-container-cli", "nvidia-container-runtime",
                                     "nvidia-container-runtime-hook", "nvidia-ctk", "nvidia-mig-parted"});

// The links in `directory` that do not point at `program` yet. It fails if another program has any of the
// names, since a mixture of NVIDIA's programs and gpunode would be hard to debug. The exceptions are
// nvidia-container-cli and nvidia-mig-parted, which none of the others calls.
[[nodiscard]] Result<Strings> missing_drop_ins(const Host& host, const std::string& directory,
                                               const std::string& program);
// The links there that point at any copy of gpunode.
Strings installed_drop_ins(const Host& host, const std::string& directory, const std::string& program);

}  // namespace gpunode
