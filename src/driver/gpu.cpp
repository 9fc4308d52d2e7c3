#include "driver/gpu.h"

#include "base/format.h"
#include "driver/driver_job.h"
#include "knowledge/error_codes.h"

namespace gpunode {

std::string describe(const DriverFault& fault) {
  if (fault.kind == kLeftOut) return "it was left out on request";
  if (fault.kind == DriverFault::kHung)
    return fmt::format("{} has not returned {}", fault.call, fault.detail);
  if (fault.kind == DriverFault::kCrashed) return fmt::format("{} crashed ({})", fault.call, fault.detail);
  const ErrorCode* code =
      find_error_code(fault.call == "cuInit" ? Api::cuda : Api::nvml, static_cast<int>(fault.code));
  const std::string name =
      code != nullptr && !code->names.empty() ? fmt::format(" ({})", code->names.front()) : "";
  return fmt::format("{} returned {}{}", fault.call, fault.code, name);
}

// NVML names an instance "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
std::string MigInstance::profile() const {
  const std::string_view named = cut(name, "MIG ").second;
  if (!named.empty() || !shares.contains("slices.gi") || !shares.contains("memory"))
    return std::string(named);
  return fmt::format("{}g.{}gb", shares.at("slices.gi"), (shares.at("memory") + 1023) / 1024);
}

std::string device_file_of(std::optional<unsigned> minor_number) {
  return minor_number ? fmt::format("/dev/nvidia{}", *minor_number) : "";
}

}  // namespace gpunode
