#pragma once

#include <string_view>

#include "base/result.h"

namespace gpunode {

bool is_metrics_job(std::string_view job);
// `gpunode worker JOB`, for those jobs. Returns only with the reason that it cannot work.
Error run_metrics_worker(std::string_view job);

}  // namespace gpunode
