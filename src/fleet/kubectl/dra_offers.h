#pragma once

#include <map>
#include <string>

#include "fleet/kubectl/offers.h"

// What a cluster offers through DRA. The devices of each DeviceClass are counted like a resource.
namespace gpunode {

// The part of a DeviceClass that is understood. Its CEL is not evaluated: of the terms that && joins, only
// `device.driver == "X"` and `device.attributes["D"].NAME == "X"` count, so too many devices may seem to fit.
struct DeviceClass {
  std::string name, driver;
  std::map<std::string, std::string> attributes;
  std::string extended_resource;
};
DeviceClass read_device_class(const Tree& object);

struct DraDemand {
  std::map<std::string, Tree::List> tolerations;  // of the pod's requests, by the name of their class
  std::vector<DeviceClass> classes;               // that they name
};

// Fails if the ResourceSlices cannot be listed. Returns the drivers with devices that belong to no single
// node.
[[nodiscard]] Result<Strings> add_dra_devices(const Kubectl& kubectl, const DraDemand& demand,
                                              ClusterOffer& offer);

}  // namespace gpunode
