#include "metrics/idle_job.h"

#include <algorithm>
#include <array>

#include "base/documents.h"
#include "checks/node_info.h"
#include "host/boot.h"
#include "host/locks.h"
#include "host/write.h"
#include "metrics/workloads.h"

namespace gpunode {
namespace {

constexpr std::string_view kIdleRecordPath = "/run/gpunode/idle.json";

// Finding jobs means reading every process, which a node with none of these is spared.
constexpr auto kTracesOfSlurm = std::to_array<std::string_view>(
    {"/sys/fs/cgroup/system.slice/slurmstepd.scope", "/sys/fs/cgroup/freezer/slurm", "/run/slurm",
     "/var/spool/slurmd", "/var/spool/slurm", "/etc/slurm", "/etc/slurm-llnl", "/opt/slurm/etc"});

AllottedDevice whole_gpu(const GpuUse& use) {
  const Gpu& gpu = *use.gpu;
  return {.gpu = gpu.index,
          .uuid = gpu.uuid,
          .aliases = {gpu.uuid, gpu.address, device_file_of(gpu.minor_number)},
          .is_unused = gpu.processes->empty() && gpu.utilization.value_or(0) == 0 &&
                       use.unattributed_bytes.value_or(UINT64_MAX) <= kDriverOverhead};
}

// The driver gives no load for an instance, and charges an empty one a share of its own memory.
void add_mig_instances(const Gpu& gpu, AllottedDevices& devices) {
  for (const MigInstance& instance : *gpu.mig_instances) {
    if (!instance.gpu_instance) continue;
    // Compute instances share their GPU instance's memory, so they are one device.
    auto device = std::ranges::find_if(devices, [&](const AllottedDevice& one) {
      return one.gpu == gpu.index && one.instance == instance.gpu_instance;
    });
    const auto may_be_here = [&](const GpuProcess& process) {
      return !process.gpu_instance || process.gpu_instance == instance.gpu_instance;
    };
    if (device == devices.end()) {
      device = devices.insert(device,
                              {.gpu = gpu.index,
                               .instance = instance.gpu_instance,
                               .slot = instance.index,
                               .uuid = instance.uuid,
                               .is_unused = std::ranges::none_of(*gpu.processes, may_be_here) &&
                                            instance.used_bytes.value_or(UINT64_MAX) <= 2 * kDriverOverhead});
    }
    device->aliases.push_back(instance.uuid);
  }
}

Result<void> add_slurm_jobs(const Host& host, AllottedDevices& devices) {
  if (std::ranges::none_of(kTracesOfSlurm, [&](std::string_view path) { return host.exists(path); }))
    return {};
  const Result<std::vector<RunningJob>> jobs = find_running_jobs(host, read_gpu_slots(host));
  if (!jobs) return fail(jobs.error());
  // With MIG, Slurm's indexes count instances too, so only a UUID says which device is meant.
  const bool has_mig =
      std::ranges::any_of(devices, [](const AllottedDevice& one) { return one.instance.has_value(); });
  for (const RunningJob& job : *jobs) {
    const Strings names = has_mig ? job.uuids : job.gpus.value_or(Strings());
    for (AllottedDevice& device : devices) {
      if (std::ranges::find_first_of(names, device.aliases) != names.end())
        device.allottees.push_back({.tenant = {.account = job.account}, .job = job.id});
    }
  }
  return {};
}

IdleRecord read_idle_record(const Host& host, const std::string& boot) {
  IdleRecord stored;
  const Result<void> read =
      host.read(kIdleRecordPath).and_then(parse_json).and_then([&](const Tree& document) {
        return decode(document, stored);
      });
  return read && stored.schema == IdleRecord().schema && stored.boot == boot ? stored
                                                                             : IdleRecord{.boot = boot};
}

}  // namespace

AllottedDevices list_allotted_devices(const std::vector<GpuUse>& usage, const WorkloadInfo& workloads,
                                      const KubernetesSettings& settings) {
  AllottedDevices devices;
  for (const GpuUse& use : usage) {
    const Gpu& gpu = *use.gpu;
    if (gpu.fault || !gpu.processes.known()) continue;
    if (gpu.mig_enabled == true) {
      add_mig_instances(gpu, devices);
    } else {
      devices.push_back(whole_gpu(use));
    }
    for (AllottedDevice& device : devices) {
      if (device.gpu != gpu.index) continue;
      for (const PodShare& share : pods_of({.gpu = &gpu, .instance = device.instance}, workloads, settings)) {
        const Allottee pod{.tenant = {.pod_namespace = share.name.pod_namespace}, .pod = share.name.pod};
        if (std::ranges::count(device.allottees, pod.label(), &Allottee::label) == 0)
          device.allottees.push_back(pod);
      }
    }
  }
  std::erase_if(devices, [](const AllottedDevice& device) { return device.uuid.empty(); });
  return devices;
}

bool IdleRequest::has_unused_device() const {
  return std::ranges::any_of(devices, &AllottedDevice::is_unused);
}

void serve_idle_job(const Host& host, const IdleRequest& request) {
  IdleReply reply;
  AllottedDevices devices = request.devices;
  if (request.has_unused_device()) {
    if (const Result<void> added = add_slurm_jobs(host, devices); !added)
      reply.slurm_error = added.error().message;
  }
  // The exporter and the agent may both keep the record.
  const Result<UniqueFd> lock = request.longest_gap ? open_state_lock(host, "idle.lock") : UniqueFd();
  if (lock && *lock) std::ignore = lock_until(*lock, Clock::now() + std::chrono::seconds(1));
  const System system = read_system(host);
  const int64_t now = system.now - system.boot_time;
  IdleRecord record = request.unsaved ? *request.unsaved : read_idle_record(host, boot_key(system));
  const bool had_spells = !record.spells.empty();
  record.end_spells(devices, now);
  if (request.longest_gap) {
    record.extend_spells(devices, now, *request.longest_gap);
    const bool has_news = had_spells || !record.spells.empty() || request.unsaved;
    // It names pods, which the node's other users cannot list.
    if (has_news &&
        !replace_file(host, std::string(kIdleRecordPath), to_json(encode(record)) + "\n", {.mode = 0600}))
      reply.unsaved = record;
  }
  reply.idle = record.find_idle(std::move(devices));
  send_reply(reply);
}

}  // namespace gpunode
