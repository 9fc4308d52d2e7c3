#pragma once

#include <map>
#include <string>

#include "host/host.h"

namespace gpunode {

using Stamps = std::map<std::string, std::string>;  // by path

// Changes when the file is made, replaced, rewritten or removed.
std::string stamp_of(const Host& host, const std::string& path);

}  // namespace gpunode
