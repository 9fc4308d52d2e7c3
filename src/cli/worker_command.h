#pragma once

#include <string_view>

#include "base/result.h"

namespace gpunode {

// `gpunode worker JOB`. It returns only if the job could not be run.
Error serve_as_worker(std::string_view job);

}  // namespace gpunode
