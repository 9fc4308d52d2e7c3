#include "cli/commands.h"

namespace gpunode {

void declare_fleet(Arguments /*program*/) {}

}  // namespace gpunode
