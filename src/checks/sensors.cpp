#include "checks/sensors.h"

#include <algorithm>

#include "base/format.h"
#include "checks/cuda_api.h"

namespace gpunode {

Sensors::Sensors(const nvml::Library& library, unsigned index) : reader_(library, index) {
  reader_.read_identity();
}

LoadSample Sensors::read() {
  const auto watts = [](std::optional<unsigned> milliwatts) {
    return milliwatts ? std::optional(*milliwatts / 1000.0) : std::nullopt;
  };
  reader_.read_sensors();
  return {.celsius = reader_.gpu().celsius,
          .watts = watts(reader_.gpu().milliwatts),
          .megahertz = reader_.get<unsigned>(reader_.library().nvmlDeviceGetClockInfo, reader_.device(),
                                             nvml::kClockMultiprocessor),
          .limit_watts = watts(reader_.gpu().limit_milliwatts),
          .clock_reasons = reader_.read_clock_reasons()};
}

GpuMemoryHealth Sensors::memory_health() {
  reader_.read_health();
  return reader_.gpu().memory;
}

Sensors::PcieLink Sensors::pcie_link() {
  const nvml::Library& api = reader_.library();
  return {.best_generation = reader_.get<unsigned>(api.nvmlDeviceGetMaxPcieLinkGeneration, reader_.device()),
          .best_width = reader_.get<unsigned>(api.nvmlDeviceGetMaxPcieLinkWidth, reader_.device()),
          .width = reader_.get<unsigned>(api.nvmlDeviceGetCurrPcieLinkWidth, reader_.device())};
}

bool Sensors::has_nvlink_to(const Sensors& other) {
  return reader_.get<unsigned>(reader_.library().nvmlDeviceGetP2PStatus, reader_.device(),
                               other.reader_.device(), nvml::kPeerOverNvLink) == nvml::kPeerStatusOk;
}

size_t Sensors::direct_nvlinks_to(const std::string& address) {
  reader_.read_health();
  reader_.read_topology();
  return static_cast<size_t>(std::ranges::count(reader_.gpu().links.nvlink_peers, address));
}

std::optional<unsigned> Sensors::lowered_watts() {
  const nvml::Library& api = reader_.library();
  const auto limit = reader_.get<unsigned>(api.nvmlDeviceGetEnforcedPowerLimit, reader_.device());
  const auto usual = reader_.get<unsigned>(api.nvmlDeviceGetPowerManagementDefaultLimit, reader_.device());
  return limit && usual && *limit < *usual ? std::optional(*limit / 1000) : std::nullopt;
}

bool Sensors::is_held_back() {
  return (reader_.read_clock_reasons().value_or(0) & nvml::kReasonClocksSet) != 0 ||
         reader_.get<unsigned>(reader_.library().nvmlDeviceGetVirtualizationMode, reader_.device()) ==
             nvml::kVirtualizationGuest;
}

Outcome begin_speed_outcome(Sensors& sensors, const TestedGpu& gpu) {
  Outcome outcome{.is_like_siblings = !gpu.gpu_instance && !sensors.is_held_back()};
  if (const std::optional<unsigned> watts = sensors.lowered_watts())
    outcome.traits.push_back(fmt::format("limited to {} W", *watts));
  return outcome;
}

}  // namespace gpunode
