#pragma once

#include <functional>
#include <vector>

#include "checks/supervisor.h"

namespace gpunode {

// Runs the steps all at once, and tells the request of their progress. Meanwhile `follow_log` is called every
// half minute.
void run_burn_in(const CheckRequest& request, const std::vector<Step>& steps, Supervisor& supervisor,
                 const std::function<void()>& follow_log);

}  // namespace gpunode
