#include "cli/commands.h"

namespace gpunode {

void declare_agent(Arguments /*program*/) {}

}  // namespace gpunode
