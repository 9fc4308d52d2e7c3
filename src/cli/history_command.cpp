#include "cli/commands.h"

namespace gpunode {

void declare_history(Arguments /*program*/) {}

}  // namespace gpunode
