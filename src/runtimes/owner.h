#pragma once

#include <string>
#include <string_view>

#include "base/fields.h"
#include "base/text.h"

namespace gpunode {

enum class EngineKind : uint8_t { unknown, containerd, crio, docker, podman, enroot };
constexpr auto names_of(EngineKind /*tag*/) {
  return std::to_array<std::string_view>({"", "containerd", "crio", "docker", "podman", "enroot"});
}

// Whom a process or a container belongs to. What does not apply, or is not known, is empty.
struct Owner {
  EngineKind engine = EngineKind::unknown;
  std::string container_id, container_name;
  std::string pod_namespace, pod_name, pod_uid;
  std::string slurm_job, slurm_step;
  std::string unit;
  bool has_ended = false;  // the job or the pod has, and a process of it is left
  GPUNODE_FIELDS(engine, container_id, container_name, pod_namespace, pod_name, pod_uid, slurm_job,
                 slurm_step, unit, has_ended)

  [[nodiscard]] bool is_pod() const { return !pod_name.empty(); }
  // "ml/train-0", "web", "job 812" or a unit; "" if nothing is known.
  [[nodiscard]] std::string label() const;
};

struct CgroupNames {
  Strings container_ids;  // with nested engines there are several; the innermost comes first
  Owner owner;            // what the cgroup path alone shows
  bool slurm_job_is_sluid = false;
};

CgroupNames parse_cgroup(std::string_view path);
bool is_container_id(std::string_view text);

}  // namespace gpunode
