#include "cli/commands.h"

namespace gpunode {

void declare_controller(Arguments /*program*/) {}

}  // namespace gpunode
