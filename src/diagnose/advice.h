#pragma once

#include <string>
#include <string_view>

#include "diagnose/findings.h"
#include "diagnose/node.h"

// Steps that suit this node's distribution, engine and scheduler.
namespace gpunode {

// A package's name in each family of distributions; "" where there is none.
struct PackageNames {
  std::string ubuntu, debian, rpm, arch;
};

// A step with the command that installs the package, where the node has a package manager that we know.
FixStep install(const Node& node, std::string text, const PackageNames& names);
FixStep rebuild_initramfs(const Node& node);
FixStep drain(const Node& node, std::string_view reason);
FixStep restart(const Engine& engine);
action::ConfigureRuntime configure_action(const Engine& engine, action::RuntimeEdit edit);
// Registers the nvidia handler where this engine will keep it.
void add_configure_steps(Draft& draft, const Engine& engine);
FixStep recreate(const ExaminedContainer& examined);
// How to change a driver that no package manager installed; "" for one that came from packages.
std::string managed_driver_hint(const Node& node);

FixStep hold_driver_packages(const Node& node);
bool uses_dpkg(const Node& node);

// Rewrites the typed steps that this kind of node cannot follow as they stand.
void fit_advice_to_node(const Node& node, Finding& finding);

// Lists the processes that keep the devices open, if the scan collected them.
void add_holders(Draft& draft, const Node& node);
// What the container was given and what it lacks, and why its CUDA version is not to blame.
void add_lack_of_driver(Draft& draft, const Node& node, const ExaminedContainer& examined);

}  // namespace gpunode
