#include <algorithm>
#include <map>

#include "checks/node_info.h"
#include "host/device_filter.h"
#include "host/system.h"
#include "runtimes/owner_lookup.h"
#include "runtimes/slurm_config.h"

namespace gpunode {
namespace {

using ProcessTable = std::map<int, Process>;

// Enough to find a task among a step's helpers, while a job with thousands of ranks costs little.
constexpr size_t kMostProcessesRead = 64;

bool descends_from_slurmstepd(const ProcessTable& processes, const Process& process) {
  auto above = processes.find(process.parent);
  for (size_t steps = 0; above != processes.end() && steps < processes.size(); ++steps) {
    if (is_named(above->second, "slurmstepd")) return true;
    above = processes.find(above->second.parent);
  }
  return false;
}

// By cgroup; under proctrack/linuxproc, where jobs have none, by descent.
std::map<std::string, std::vector<int>> pids_by_job(const Host& host, const ProcessTable& processes) {
  std::map<std::string, std::vector<int>> jobs;
  std::optional<OwnerLookup> owners;
  for (const auto& [pid, process] : processes) {
    const CgroupNames names = parse_cgroup(process.cgroup);
    std::string job = names.owner.slurm_job;
    if (names.slurm_job_is_sluid)
      job = (owners ? *owners : owners.emplace(host)).find(process).owner.slurm_job;
    if (job.empty() && descends_from_slurmstepd(processes, process))
      job = value_or_empty(read_environment(host, pid).value_or(Environment()), "SLURM_JOB_ID");
    if (!job.empty()) jobs[job].push_back(pid);
  }
  return jobs;
}

// What Slurm's GRES indexes stand for: gres.conf's files in order, or else the GPUs in the order of the bus.
// None if Slurm has detected only some of the GPUs, since the bus does not tell which.
Strings gres_devices(const Host& host, const std::vector<GpuSlot>& slots) {
  const Result<SlurmConfig> config =
      read_slurm_config(host, find_services(host).value_or(Services()), read_system(host).hostname);
  if (config && !config->detects && !config->gpu_files.empty()) return config->gpu_files;
  const auto is_a_part = [&](size_t count) { return count > 0 && count < slots.size(); };
  if (config && (is_a_part(config->gpu_files.size()) ||
                 is_a_part(static_cast<size_t>(config->configured_gpus.value_or(0)))))
    return {};
  Strings addresses;
  for (const GpuSlot& slot : slots) addresses.push_back(slot.address);
  return addresses;
}

// The kernel's word, where Slurm constrains devices and the job lacks at least one GPU.
std::optional<Strings> gpus_by_cgroup(const Host& host, int pid) {
  DeviceNodes nodes = read_device_nodes(host).value_or(DeviceNodes());
  std::erase_if(nodes, [](const DeviceNode& node) { return !node.is_gpu(); });
  const Strings denied = find_denied_devices(host, pid, nodes).value_or(Strings());
  if (denied.empty()) return std::nullopt;
  Strings allowed;
  for (const DeviceNode& node : nodes) {
    if (!has(denied, node.path)) allowed.push_back(node.path);
  }
  return allowed;
}

// By PID, for those of a job's first processes that have Slurm's variables.
using JobEnvironments = std::map<int, Environment>;

JobEnvironments read_job_environments(const Host& host, const std::vector<int>& pids) {
  JobEnvironments environments;
  for (size_t at = 0; at < std::min(pids.size(), kMostProcessesRead); ++at) {
    Environment environment = read_environment(host, pids[at]).value_or(Environment());
    if (environment.contains("SLURM_JOB_ID")) environments[pids[at]] = std::move(environment);
  }
  return environments;
}

void add_account_and_uuids(const JobEnvironments& environments, RunningJob& job) {
  constexpr size_t kLongestAccount = 64;
  for (const auto& [pid, environment] : environments) {
    if (job.account.empty())
      job.account = shorten(value_or_empty(environment, "SLURM_JOB_ACCOUNT"), kLongestAccount);
    const std::string visible = value_or_empty(environment, "CUDA_VISIBLE_DEVICES");
    for (const std::string_view name : words(visible, ",")) {
      if (name.starts_with("GPU-") || name.starts_with("MIG-")) add_once(job.uuids, std::string(name));
    }
  }
}

std::optional<Strings> gpus_of_job(const Host& host, const std::vector<int>& pids,
                                   const JobEnvironments& environments, const Strings& devices) {
  std::optional<Strings> gpus;
  for (const auto& [pid, environment] : environments) {
    Strings& named = gpus ? *gpus : gpus.emplace();
    const std::string indexes =
        value_or_empty(environment, "SLURM_JOB_GPUS") + "," + value_or_empty(environment, "SLURM_STEP_GPUS");
    for (const std::string_view word : words(indexes, ",")) {
      const std::optional<uint64_t> index = to_unsigned(word);
      if (!index || *index >= devices.size()) return gpus_by_cgroup(host, pid);
      add_once(named, devices[*index]);
    }
  }
  // A step may have fewer GPUs than its job, whose oldest process is in the batch or the extern step.
  const std::optional<Strings> allowed = gpus_by_cgroup(host, pids.front());
  if (!allowed || !gpus) return allowed ? allowed : gpus;
  for (const std::string& device : *allowed) add_once(*gpus, device);
  return gpus;
}

}  // namespace

Result<std::vector<RunningJob>> find_running_jobs(const Host& host, const std::vector<GpuSlot>& slots) {
  const Result<std::vector<int>> pids = list_pids(host);
  if (!pids) return fail(pids.error().message);
  ProcessTable processes;
  for (const int pid : *pids) {
    if (Result<Process> process = read_process(host, pid)) processes.emplace(pid, std::move(*process));
  }
  const std::map<std::string, std::vector<int>> members = pids_by_job(host, processes);
  std::vector<RunningJob> jobs;
  if (members.empty()) return jobs;
  const Strings devices = gres_devices(host, slots);
  const int self = own_pid(host).value_or(0);
  for (const auto& [id, own] : members) {
    const JobEnvironments environments = read_job_environments(host, own);
    jobs.push_back({.id = id,
                    .runs_gpunode = std::ranges::count(own, self) > 0,
                    .gpus = gpus_of_job(host, own, environments, devices)});
    add_account_and_uuids(environments, jobs.back());
  }
  return jobs;
}

}  // namespace gpunode
