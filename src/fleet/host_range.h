#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace gpunode {

// Natural order: gpu2 before gpu10, and rack2-n1 before rack10-n1.
bool host_comes_before(std::string_view one, std::string_view other);

// "gpu[01-03,07],login", as Slurm writes it. `names` are distinct, and in the order above.
std::string fold_hosts(const Views& names);

}  // namespace gpunode
