#include "checks/workers.h"

namespace gpunode {

Error run_check_worker(std::string_view /*job*/) { return {.message = "no such job"}; }

}  // namespace gpunode
