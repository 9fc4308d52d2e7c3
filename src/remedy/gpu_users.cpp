#include "remedy/gpu_users.h"

#include "base/format.h"

namespace gpunode {
namespace {

// It runs as its clients' user. They have the GPU open too, and so count by themselves.
bool is_own_mps_server(const GpuUser& user) {
  const std::string& pod = user.owner.pod_name;
  return is_named(user.process, "nvidia-cuda-mps-server") &&
         (user.owner.unit == "gpunode-mps.service" || (contains(pod, "gpunode") && contains(pod, "-mps-")));
}

}  // namespace

bool lets_go_when_asked(const GpuUser& user) {
  const Process& process = user.process;
  return is_named(process, "nvidia-persistenced") || is_own_mps_server(user) ||
         (process.uid == 0 && (process.name.starts_with("gpunode") || is_named(process, "nv-fabricmanager")));
}

std::string describe(const GpuUser& user) {
  const std::string owner = user.owner.label();
  return fmt::format("{} (pid {}{}{})", user.process.name, user.process.pid, owner.empty() ? "" : ", ",
                     owner);
}

}  // namespace gpunode
