#pragma once

#include <string>

#include "base/tree.h"
#include "inject/inventory.h"

// CDI's containerEdits. A spec stores them, and the shim applies them itself.
namespace gpunode {

struct EditChoices {
  std::string hook_path;  // where gpunode is installed on the node
  Capabilities wanted = kAllCapabilities;
  Strings disabled_hooks;  // by nvidia-ctk's names for the steps, or "all"
};

// Device numbers are left out: the runtime reads them at each start, so they cannot go stale.
Tree device_edits(const DeviceFiles& files, Capabilities wanted = kAllCapabilities);
// What every container with a GPU gets: control nodes, mounts and the hook.
Tree driver_edits(const Inventory& inventory, const EditChoices& choices);
Tree mount_edit(const DriverPart& part);

}  // namespace gpunode
