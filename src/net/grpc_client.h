#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"
#include "base/worker.h"

namespace gpunode {

// One unary call on a fresh, non-blocking connection. `method` is "/package.Service/Method"; the request and
// the reply are encoded protobuf messages.
[[nodiscard]] Result<std::string> call_grpc(const UniqueFd& socket, std::string_view method,
                                            std::string_view request, Clock::time_point deadline);

}  // namespace gpunode
