#include "base/build_version.h"

namespace gpunode {

std::string_view build_version() { return GPUNODE_VERSION; }

}  // namespace gpunode
