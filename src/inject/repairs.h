#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/result.h"
#include "driver/driver_limits.h"

// Repairs to CDI specs and device files. Each has one function that only reads, and one that writes.
// `root` is the node's root directory; every other path is the node's own.
namespace gpunode {

struct DriverState;

inline constexpr const char* kDefaultSpecPath = "/var/run/cdi/nvidia.yaml";

struct NodeAccess {
  std::string root = "/";
  std::optional<std::string> driver_root;  // Found by itself when not given.
  DriverLimits limits;
  const DriverState* known_driver = nullptr;  // A fresh answer of NVML's, which saves asking again.
};

// `driver_root` may be empty.
inline NodeAccess access_for(const std::string& root, const std::string& driver_root,
                             std::optional<Seconds> timeout) {
  return {.root = root,
          .driver_root = driver_root.empty() ? std::nullopt : std::optional(driver_root),
          .limits = timeout ? DriverLimits::until(Clock::now() + to_duration(*timeout)) : DriverLimits()};
}

struct SpecText {
  std::string text;
  std::vector<std::string> warnings;  // Such as a GPU that was left out.
};

// The spec that belongs at `path`: JSON if the name ends in .json, else YAML. Writes nothing.
Result<SpecText> generate_spec_text(const NodeAccess& node, const std::string& path);
// Atomic. It creates the directory, and leaves a file that already holds the text alone.
Result<void> write_spec(const std::string& root, const std::string& path, const std::string& text);

struct MissingDeviceNode {
  std::string path;
  unsigned major = 0;
  unsigned minor = 0;
  GPUNODE_FIELDS(path, major, minor)
};

// The nodes of the loaded modules that /dev lacks.
Result<std::vector<MissingDeviceNode>> missing_device_nodes(const NodeAccess& node);
Result<void> create_device_node(const std::string& root, const MissingDeviceNode& device);

struct MissingCharLink {
  std::string path;    // "/dev/char/195:0"
  std::string target;  // "../nvidia0"
};

// The links by which systemd finds the driver's devices, where /dev/char lacks them.
Result<std::vector<MissingCharLink>> missing_char_links(const NodeAccess& node);
Result<void> create_char_link(const std::string& root, const MissingCharLink& link);

}  // namespace gpunode
