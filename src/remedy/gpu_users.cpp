#include "remedy/gpu_users.h"

#include "base/format.h"

namespace gpunode {

bool lets_go_when_asked(const Process& process) {
  return is_named(process, "nvidia-persistenced") ||
         (process.uid == 0 && (process.name.starts_with("gpunode") || is_named(process, "nv-fabricmanager")));
}

std::string describe(const GpuUser& user) {
  const std::string owner = user.owner.label();
  return fmt::format("{} (pid {}{}{})", user.process.name, user.process.pid, owner.empty() ? "" : ", ",
                     owner);
}

}  // namespace gpunode
