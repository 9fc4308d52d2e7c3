#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "host/device_nodes.h"
#include "host/host.h"

namespace gpunode {

// The driver's kernel modules, as far as they can be known without calling into them.
struct KernelModule {
  bool loaded = false, uvm_loaded = false;
  std::string version;
  Strings bound_gpus;
  std::optional<bool> open;
  std::optional<bool> hmm_disabled;
  std::map<std::string, uint32_t> majors;
  Fact<DeviceNodes> nodes;
  // A setuid nvidia-modprobe loads modules and makes nodes on first use.
  std::optional<bool> has_modprobe_helper;
  std::optional<int64_t> uvm_loaded_by;  // Unix time; it may have been loaded earlier

  Fact<std::string> file;  // nvidia.ko for the running kernel
  std::string file_version;
  std::optional<bool> file_signed;
  Strings other_kernels;  // releases that have one
  Strings dkms_versions;
  std::optional<bool> has_headers;
  Strings blacklisted_in;
  GPUNODE_FIELDS(loaded, uvm_loaded, version, bound_gpus, open, hmm_disabled, majors, nodes,
                 has_modprobe_helper, uvm_loaded_by, file, file_version, file_signed, other_kernels,
                 dkms_versions, has_headers, blacklisted_in)
};

// Fills only the fields up to `bound_gpus`.
KernelModule read_loaded_module(const Host& host);
KernelModule read_kernel_module(const Host& host, const std::string& kernel);
bool blacklists_nvidia(std::string_view kernel_command_line);

struct ProcGpu {
  std::string address, model, uuid;
  std::optional<unsigned> minor_number;
  bool uses_gsp = false, excluded = false;
  std::string vbios;
  GPUNODE_FIELDS(address, model, uuid, minor_number, uses_gsp, excluded, vbios)
};

// /proc/driver/nvidia.
struct DriverProc {
  std::string version;
  bool open = false;
  bool nvlink_disabled = false;
  std::vector<ProcGpu> gpus;
  GPUNODE_FIELDS(version, open, nvlink_disabled, gpus)
};

// Everything but the GPUs' details.
[[nodiscard]] Result<DriverProc> read_driver_proc(const Host& host);
// Calls into the driver on some versions, and can block.
ProcGpu read_proc_gpu(const Host& host, const std::string& address);
// These parse the text of the files `version`, `params` and `information` of /proc/driver/nvidia.
[[nodiscard]] Result<DriverProc> parse_driver_proc(std::string_view version, std::string_view parameters);
ProcGpu parse_proc_gpu(const std::string& address, std::string_view text);

}  // namespace gpunode
