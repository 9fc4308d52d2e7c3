#include "cli/commands.h"

namespace gpunode {

void declare_kubectl_plugin(Arguments /*program*/) {}

}  // namespace gpunode
