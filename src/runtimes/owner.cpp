#include "runtimes/owner.h"

namespace gpunode {
namespace {

bool is_made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// From Slurm 26.05 a job's directory has this name in place of job_N.
bool is_sluid(std::string_view text) {
  return text.size() == 14 && text.starts_with('s') &&
         is_made_of(text.substr(1), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
}

// "pod<uid>" or "kubepods-burstable-pod<uid, with _ for ->.slice". A static pod's has no dashes.
std::string pod_uid_in(std::string_view part) {
  const size_t at = part.rfind("pod");
  if (at == std::string_view::npos) return {};
  const std::string uid = replace_all(cut(part.substr(at + 3), ".slice").first, "_", "-");
  return (uid.size() == 36 || uid.size() == 32) && is_made_of(uid, "0123456789abcdef-") ? uid : "";
}

EngineKind engine_named_by(std::string_view text) {
  if (contains(text, "libpod")) return EngineKind::podman;
  for (const EngineKind engine : {EngineKind::containerd, EngineKind::crio, EngineKind::docker}) {
    if (contains(text, name_of(engine))) return engine;
  }
  return EngineKind::unknown;
}

void read_container(std::string_view part, std::string_view before, CgroupNames& names) {
  const std::string_view name = cut(part, ".scope").first;
  const std::string_view id = name.substr(name.rfind('-') + 1);
  // conmon watches a container from outside it.
  if (!is_container_id(id) || contains(name, "conmon-")) return;
  names.container_ids.emplace(names.container_ids.begin(), id);
  names.owner.container_id = id;
  names.owner.engine = engine_named_by(name == id ? before : name);
}

}  // namespace

std::string Owner::label() const {
  if (is_pod()) return pod_namespace + "/" + pod_name;
  if (!container_name.empty()) return container_name;
  if (!slurm_job.empty()) return "job " + slurm_job;
  return container_id.empty() ? unit : container_id.substr(0, 12);
}

bool is_container_id(std::string_view text) {
  return text.size() == 64 && is_made_of(text, "0123456789abcdef");
}

CgroupNames parse_cgroup(std::string_view path) {
  CgroupNames names;
  Owner& owner = names.owner;
  std::string_view before;
  for (const std::string_view part : words(path, "/:")) {
    if (std::string uid = pod_uid_in(part); !uid.empty()) owner.pod_uid = std::move(uid);
    read_container(part, before, names);
    if (part.starts_with("job_") && to_unsigned(part.substr(4)) && contains(path, "slurm"))
      owner.slurm_job = part.substr(4);
    if (part.starts_with("step_") && is_sluid(before)) {
      owner.slurm_job = before;
      names.slurm_job_is_sluid = true;
    }
    // From a private cgroup namespace the directories above the job are hidden.
    if (part.starts_with("step_") && before.starts_with("job_")) owner.slurm_job = before.substr(4);
    if (part.starts_with("step_") && !owner.slurm_job.empty()) owner.slurm_step = part.substr(5);
    if (part.ends_with(".service") || part.ends_with(".scope")) owner.unit = part;
    before = part;
  }
  if (!owner.container_id.empty() || !owner.slurm_job.empty()) owner.unit.clear();
  return names;
}

}  // namespace gpunode
