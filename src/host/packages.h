#pragma once

#include <map>
#include <string>
#include <string_view>

#include "host/host.h"

// Versions of installed software, without running any of it.
namespace gpunode {

// Upstream versions by package name, for NVIDIA's packages and the container engines. From dpkg or pacman;
// RPM's database is SQLite or Berkeley DB, and is not read.
using Packages = std::map<std::string, std::string>;
Packages read_packages(const Host& host);
// The version of the first of `names` that is installed, or "".
std::string package_version(const Packages& packages, const Strings& names);

// The module, version and dependencies that the Go linker recorded in a program, or "".
std::string read_go_build_info(const Host& host, std::string_view program);

}  // namespace gpunode
