#include "agent/workers.h"

namespace gpunode {

Error run_agent_worker(std::string_view /*job*/) { return {.message = "no such job"}; }

}  // namespace gpunode
