#include "driver/gpu.h"

#include <algorithm>

#include "base/format.h"
#include "driver/nvml_api.h"
#include "knowledge/error_codes.h"

namespace gpunode {

std::string describe(const DriverFault& fault) {
  if (fault.kind == FaultKind::left_out) return "it was left out on request";
  if (fault.kind == FaultKind::unfinished) return fault.detail;
  if (fault.kind == FaultKind::hung) return fmt::format("{} has not returned {}", fault.call, fault.detail);
  if (fault.kind == FaultKind::crashed) return fmt::format("{} crashed ({})", fault.call, fault.detail);
  const ErrorCode* code =
      find_error_code(fault.call == "cuInit" ? Api::cuda : Api::nvml, static_cast<int>(fault.code));
  const std::string name =
      code != nullptr && !code->names.empty() ? fmt::format(" ({})", code->names.front()) : "";
  return fmt::format("{} returned {}{}", fault.call, fault.code, name);
}

std::string FailedCall::to_text() const { return fmt::format("{} returned {}", call, code); }

std::optional<FailedCall> FailedCall::from_text(std::string_view text) {
  const auto [call, code] = cut(text, " returned ");
  const std::optional<uint64_t> number = to_unsigned(code);
  if (!number) return std::nullopt;
  return FailedCall{.call = std::string(call), .code = static_cast<unsigned>(*number)};
}

std::string describe(const std::vector<FailedCall>& calls) {
  Strings texts;
  for (const FailedCall& call : calls) texts.push_back(call.to_text());
  return join_some(texts, 3);
}

bool GpuLinks::has_unready_fabric() const {
  const unsigned state = fabric_state.value_or(nvml::kFabricNotSupported);
  return state != nvml::kFabricNotSupported &&
         (state != nvml::kFabricCompleted || fabric_status.value_or(nvml::kSuccess) != nvml::kSuccess);
}

size_t Gpu::count_unexplained_failures() const {
  return static_cast<size_t>(std::ranges::count_if(failed_calls, [](const FailedCall& one) {
    const bool needs_fabric = contains(one.call, "NvLink") || contains(one.call, "Fabric");
    return (one.code == nvml::kUnknownError || one.code == nvml::kNotReady) && !needs_fabric;
  }));
}

bool DriverState::cuda_waits_for_fabric() const {
  const auto is_unready = [](const Gpu& gpu) { return gpu.links.has_unready_fabric(); };
  return cuda_status.value() == kCudaNotReady ||
         (cuda_fault && cuda_fault->is_silence() && std::ranges::any_of(gpus, is_unready));
}

std::vector<DriverFault> DriverState::faults() const {
  std::vector<DriverFault> all;
  if (fault) all.push_back(*fault);
  if (cuda_fault) all.push_back(*cuda_fault);
  for (const Gpu& gpu : gpus) {
    if (gpu.fault) all.push_back(*gpu.fault);
  }
  return all;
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
