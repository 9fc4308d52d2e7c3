#pragma once

#include <optional>

#include "checks/steps.h"
#include "driver/gpu_reader.h"

namespace gpunode {

// What NVML says of a GPU under test, in a `check` worker. What it does not support is empty.
class Sensors {
 public:
  struct PcieLink {
    std::optional<unsigned> best_generation, best_width, width;
  };

  Sensors(const nvml::Library& library, unsigned index);

  LoadSample read();
  // Set once a call has shown the GPU to be lost.
  [[nodiscard]] const std::optional<DriverFault>& fault() const { return reader_.gpu().fault; }
  PcieLink pcie_link();
  GpuMemoryHealth memory_health();
  bool has_nvlink_to(const Sensors& other);
  size_t direct_nvlinks_to(const std::string& address);
  // Whether the operator has held this GPU back, or shares it. Call these under load.
  std::optional<unsigned> lowered_watts();
  bool is_held_back();

 private:
  GpuReader reader_;
};

// For a speed that depends on the GPU's own clocks: says which other GPUs it may be compared with.
Outcome begin_speed_outcome(Sensors& sensors, const TestedGpu& gpu);

}  // namespace gpunode
