#include "cli/commands.h"

namespace gpunode {

void declare_validate(Arguments /*program*/) {}

}  // namespace gpunode
