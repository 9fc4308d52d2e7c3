#include "cli/commands.h"

namespace gpunode {

void declare_manual(Arguments /*program*/) {}

}  // namespace gpunode
