#pragma once

#include <string>
#include <vector>

#include "base/tree.h"
#include "host/host.h"

// CDI specs on disk, as engines read them.
namespace gpunode {

struct SpecFile {
  std::string path;
  Tree document;
};

struct CdiDevice {
  std::string name;  // "nvidia.com/gpu=0"
  size_t file = 0;   // an index into CdiDevices::files
  Tree edits;
};

struct CdiDevices {
  std::vector<SpecFile> files;
  std::vector<CdiDevice> devices;  // by name
  Strings problems;

  [[nodiscard]] const CdiDevice* find(std::string_view name) const;
};

// Reads the specs of every vendor. A later directory overrides an earlier one. A name that two files of one
// directory define is dropped, even if a later directory has it.
CdiDevices read_cdi_devices(const Host& host, const Strings& directories);

// Fails if saving `spec` at `path` would make engines drop a device that another file there defines.
[[nodiscard]] Result<void> check_no_rival(const Host& host, const std::string& path, const Tree& spec);

}  // namespace gpunode
