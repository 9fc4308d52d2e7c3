#include "snapshot/leftovers.h"

#include <algorithm>
#include <array>
#include <optional>

namespace gpunode {
namespace {

// What runs below one of these belongs to a live job, hook, allocation or login.
constexpr auto kLiveAncestors = std::to_array<std::string_view>(
    {"slurmstepd", "slurmd", "slurmscriptd", "salloc", "srun", "sshd", "sshd-session"});

bool has_live_ancestor(const Host& host, const Process& process) {
  constexpr int kMostGenerations = 64;
  Result<Process> above = process;
  for (int step = 0; step < kMostGenerations && above; ++step) {
    if (std::ranges::count(kLiveAncestors, above->name) > 0) return true;
    if (above->parent <= 1) return false;
    above = read_process(host, above->parent);
  }
  return true;  // the line of descent is hidden, or has just changed
}

// The job that a process has left the cgroup of, or that never had one; "" if there is none.
std::string job_in_environment(const Host& host, const GpuUser& user) {
  const Owner& owner = user.owner;
  // Slurm kills what is in a job's cgroup, and drains the node if it cannot. A prolog's daemons have the
  // variables of the job that it ran for.
  if (!owner.slurm_job.empty() || !owner.pod_uid.empty() || contains(user.process.cgroup, "slurm") ||
      user.process.name.starts_with("gpunode") || user.process.name.starts_with("nvidia-cuda-mps") ||
      has_live_ancestor(host, user.process))
    return {};
  const Environment environment = read_environment(host, user.process.pid).value_or(Environment());
  // The parts of a heterogeneous job run under other numbers than the one in this variable.
  if (environment.contains("SLURM_HET_SIZE") ||
      value_or_empty(environment, "SLURM_SCRIPT_CONTEXT").ends_with("_slurmd"))
    return {};
  const std::optional<uint64_t> job = to_unsigned(value_or_empty(environment, "SLURM_JOB_ID"));
  return job ? std::to_string(*job) : "";
}

// What the node's processes show of Slurm. Its own commands must not be called from its hooks.
struct SlurmActivity {
  bool is_certain = false;  // slurmd is in view, and each step says whose it is
  Strings jobs;
  std::vector<uint32_t> allocating_users;  // their salloc holds a job that may have no step

  explicit SlurmActivity(const Host& host) {
    bool has_nameless_step = false;
    for (const Process& process : find_slurm_processes(host)) {
      is_certain |= process.name == "slurmd";
      if (process.name == "salloc") allocating_users.push_back(process.uid);
      if (process.name != "slurmstepd") continue;
      // "slurmstepd: [812.batch]" or "[812:namespace]". One that has the argument "infinity" only keeps the
      // cgroup alive.
      const std::string title = join(read_arguments(host, process.pid), " ");
      const std::string_view job = cut(cut(cut(title, "slurmstepd: [").second, ".").first, ":").first;
      if (to_unsigned(job)) jobs.emplace_back(job);
      has_nameless_step |= !to_unsigned(job) && !contains(title, " infinity") &&
                           !contains(title, " spank ") && process.uid == 0;
    }
    is_certain &= !has_nameless_step;
  }

  [[nodiscard]] bool has_ended(const std::string& job, uint32_t uid) const {
    return is_certain && !has(jobs, job) && std::ranges::count(allocating_users, uid) == 0;
  }

 private:
  static std::vector<Process> find_slurm_processes(const Host& host) {
    std::vector<Process> found;
    for (const int pid : list_pids(host).value_or(std::vector<int>())) {
      if (!has({"slurmd", "slurmstepd", "salloc"}, host.value(proc_path(pid, "comm")))) continue;
      if (Result<Process> process = read_process(host, pid)) found.push_back(std::move(*process));
    }
    return found;
  }
};

// The kubelet keeps two directories for a pod until it has been deleted. Each can be set to lie elsewhere.
// `logs` keeps the listing of one of them from one user to the next.
bool pod_is_gone(const Host& host, const GpuUser& user, Strings& logs) {
  const std::string& uid = user.owner.pod_uid;
  // A cluster inside a container has a kubelet of its own.
  if (uid.empty() || parse_cgroup(user.process.cgroup).container_ids.size() > 1 ||
      host.exists("/var/lib/kubelet/pods/" + uid))
    return false;
  if (logs.empty()) logs = host.list("/var/log/pods").value_or(Strings());
  if (logs.empty() || std::ranges::any_of(logs, [&](const std::string& name) { return name.ends_with(uid); }))
    return false;
  return !user.owner.is_pod() || !host.list("/var/lib/kubelet/pods").value_or(Strings()).empty();
}

}  // namespace

bool mark_leftovers(const Host& host, std::vector<GpuUser>& users) {
  std::optional<SlurmActivity> slurm;
  Strings pod_logs;
  bool has_found = false;
  for (GpuUser& user : users) {
    const std::string job = job_in_environment(host, user);
    const bool job_has_ended =
        !job.empty() && (slurm ? *slurm : slurm.emplace(host)).has_ended(job, user.process.uid);
    if ((!job_has_ended && !pod_is_gone(host, user, pod_logs)) || !still_runs(host, user.process)) continue;
    if (job_has_ended) user.owner.slurm_job = job;
    user.owner.has_ended = has_found = true;
  }
  return has_found;
}

}  // namespace gpunode
