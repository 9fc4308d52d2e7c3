#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/scan/scanned_gpu.h"
#include "driver/driver_events.h"

// The devices that claims can ask for, under the names that NVIDIA's DRA driver gives them.
namespace gpunode {

// Why a device must not be given to a new claim.
struct Unfitness {
  std::string id, text;  // a finding's; "" if it is fit
  GPUNODE_FIELDS(id, text)
};

// What the driver knows of the node.
struct DraNode {
  std::string driver_version;
  std::optional<int64_t> cuda_version;
  std::vector<ScannedGpu> gpus;
  std::map<std::string, Unfitness> withdrawn;  // by address
  bool can_inject = false;                     // the runtime acts on CDI
  std::string spec_path;
  SessionRequest session;
  Strings held_back;  // UUIDs. A GPU's covers its instances
  GPUNODE_FIELDS(driver_version, cuda_version, gpus, withdrawn, can_inject, spec_path, session, held_back)
};

// It points into the GPUs from which it was listed.
struct DraDevice {
  std::string name;
  const ScannedGpu* gpu = nullptr;
  const Unit* unit = nullptr;           // null for a MIG instance that is yet to be made
  const MigProfile* profile = nullptr;  // set for a MIG instance that is made on demand
  std::optional<InstancePlace> place;   // none for a whole GPU

  [[nodiscard]] std::string uuid() const { return unit != nullptr ? unit->uuid : ""; }
  [[nodiscard]] bool is_among(const Strings& uuids) const;
  // Whether two claims cannot have one each.
  [[nodiscard]] bool overlaps(const DraDevice& other) const;
};
using DraDevices = std::vector<DraDevice>;

// The whole GPUs and the MIG instances that exist.
DraDevices existing_devices(const std::vector<ScannedGpu>& gpus);
// Those, and each instance that could be made beside the ones that no claim has made.
DraDevices possible_devices(const std::vector<ScannedGpu>& gpus, const Strings& made_on_demand);
const DraDevice* find_device(const DraDevices& devices, std::string_view name);

Unfitness unfitness_of(const DraNode& node, const DraDevice& device);
// Of an unfit device. Its value is the id of the Unfitness.
constexpr const char* taint_key(bool is_lost) {
  return is_lost ? "gpu.nvidia.com/gpu-lost" : "gpu.nvidia.com/unfit";
}

}  // namespace gpunode
