#pragma once

#include <string>

#include "host/system.h"

namespace gpunode {

// What tells this boot from any other. Setting the clock changes the time of the boot, so that serves only
// where the kernel gives no id.
inline std::string boot_key(const System& system) {
  return system.boot_id.empty() ? std::to_string(system.boot_time) : system.boot_id;
}

}  // namespace gpunode
