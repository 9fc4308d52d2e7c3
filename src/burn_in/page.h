#pragma once

#include <string>

#include "checks/check.h"

namespace gpunode {

// One page that needs no script and no other file.
std::string check_to_html(const CheckReport& report);

}  // namespace gpunode
