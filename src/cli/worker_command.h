#pragma once

#include <string_view>

#include "base/result.h"

namespace gpunode {

// `gpunode worker JOB`. Returns only with the reason that it cannot work.
Error serve_as_worker(std::string_view job);

}  // namespace gpunode
