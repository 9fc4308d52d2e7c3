#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "driver/gpu.h"

// What gpunode sees from inside the throwaway container. It gathers facts, and the caller outside judges
// them.
namespace gpunode {

struct ContainerProbe {
  Strings missing_devices, denied_devices;
  Strings missing_libraries;  // sonames that the container's loader does not find
  bool has_any_injected = false;
  DriverState driver;
  GPUNODE_FIELDS(missing_devices, denied_devices, missing_libraries, has_any_injected, driver)
};

// Loads the NVML and the libcuda that a program would get here, and starts both in a worker.
ContainerProbe probe_container(const Strings& devices, Seconds timeout);

std::string probe_to_line(const ContainerProbe& probe);
// Finds that line among whatever else the client and the container printed.
std::optional<ContainerProbe> probe_in_output(std::string_view output);

}  // namespace gpunode
