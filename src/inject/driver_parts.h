#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "driver/discovery.h"
#include "inject/hook/image.h"

// Which of the driver's files go into a container, and where.
namespace gpunode {

// A set of the words of NVIDIA_DRIVER_CAPABILITIES.
using Capabilities = unsigned;
constexpr Capabilities kCompute = 1U;
constexpr Capabilities kUtility = 2U;
constexpr Capabilities kVideo = 4U;
constexpr Capabilities kGraphics = 8U;
constexpr Capabilities kDisplay = 16U;
constexpr Capabilities kNgx = 32U;
constexpr Capabilities kAllCapabilities = 63U;

struct DriverPart {
  std::string host_path, container_path;
  Capabilities serves = kAllCapabilities;  // it is injected if any of these is wanted
  std::string soname;                      // of a library that the loader has to find
  bool is_socket = false;
  std::vector<Link> aliases;
};

struct DriverParts {
  std::vector<DriverPart> parts;  // by container path
  Strings warnings;
};

// Every library whose name ends in the driver's version, and the programs, firmware, sockets and
// configuration files that go with them.
DriverParts find_driver_parts(const Host& host, const DriverFiles& driver, const std::string& version,
                              const std::string& kernel);
// WSL keeps the driver in a directory that Windows shares.
DriverParts find_wsl_parts(const Host& host);

}  // namespace gpunode
