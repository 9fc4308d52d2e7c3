#include "cli/commands.h"

namespace gpunode {

void declare_nics(Arguments /*program*/) {}

}  // namespace gpunode
