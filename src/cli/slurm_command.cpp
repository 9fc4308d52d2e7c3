#include "cli/commands.h"

namespace gpunode {

void declare_slurm(Arguments /*program*/) {}

}  // namespace gpunode
