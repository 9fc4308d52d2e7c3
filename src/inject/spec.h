#pragma once

#include <string>

#include "base/tree.h"
#include "inject/edits.h"

// Builds CDI specs.
namespace gpunode {

struct SpecChoices {
  std::string mode = "auto";  // or the mode of an Extra
  std::string vendor = "nvidia.com";
  std::string cdi_class;               // "" for the mode's default
  Strings naming = {"index", "uuid"};  // also "type-index"
  Strings only_devices;                // by index or UUID; none means all
  EditChoices edits;                   // without a hook path, hook_path_on() is used
};

// The code of the error for an id in `only_devices` that the node does not have.
constexpr int kNoSuchDeviceId = EDOM;

struct Spec {
  Tree document;
  Strings warnings;
};

[[nodiscard]] Result<Tree> gpu_spec(const Inventory& inventory, const SpecChoices& choices);
[[nodiscard]] Result<Spec> generate_spec(const NodeAccess& node, SpecChoices choices);

// The path of this program as the node sees it.
std::string hook_path_on(const Host& host, const std::string& root);
// The running program's own path, without links.
std::string own_path();

}  // namespace gpunode
