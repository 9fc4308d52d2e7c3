#pragma once

#include <string_view>

#include "base/result.h"

namespace gpunode {

// `gpunode worker JOB`, for the jobs whose names start with "agent". Returns only with the reason that it
// cannot work.
Error run_agent_worker(std::string_view job);

}  // namespace gpunode
