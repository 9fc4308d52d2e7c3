#include "checks/check.h"

namespace gpunode {

Result<CheckReport> run_checks(const CheckRequest& request) {
  return CheckReport{.reason = "this build has no tests", .level = request.level};
}

}  // namespace gpunode
