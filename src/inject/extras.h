#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/tree.h"
#include "inject/inventory.h"

// Devices that a container gets only by asking for them, beside its GPUs.
namespace gpunode {

struct Extra {
  std::string_view mode;       // as in `cdi generate --mode`
  std::string_view cdi_class;  // of its spec's kind
  std::string_view variable;   // the variable that a container sets to get it from the shim
  std::string_view device_patterns, mounts;
};

constexpr std::string_view kImexChannel = "/dev/nvidia-caps-imex-channels/channel";
inline constexpr std::array kExtras = {
    Extra{"nvswitch", "nvswitch", "NVIDIA_NVSWITCH", "/dev/nvidia-nvswitch*", ""},
    Extra{"imex", "imex-channel", "NVIDIA_IMEX_CHANNELS", "/dev/nvidia-caps-imex-channels/channel*", ""},
    Extra{"gds", "gds", "NVIDIA_GDS", "/dev/nvidia-fs*", "/run/udev /etc/cufile.json"},
    Extra{"mofed", "mofed", "NVIDIA_MOFED", "/dev/infiniband/uverbs* /dev/infiniband/rdma_cm", ""},
    Extra{"gdrcopy", "gdrcopy", "NVIDIA_GDRCOPY", "/dev/gdrdrv", ""},
};

DeviceFiles find_extra_files(const Host& host, const NodeAccess& node, const Extra& extra);
Tree extra_edits(const Host& host, const Extra& extra, const DeviceFiles& files);
// "3" for IMEX channel 3; "" for any other file.
std::string_view imex_channel_of(const DeviceFile& file);

}  // namespace gpunode
