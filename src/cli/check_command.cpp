#include "cli/commands.h"

namespace gpunode {

void declare_check(Arguments /*program*/) {}

}  // namespace gpunode
