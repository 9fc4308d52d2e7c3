#include "cli/commands.h"

namespace gpunode {

void declare_prepare(Arguments /*program*/) {}

}  // namespace gpunode
