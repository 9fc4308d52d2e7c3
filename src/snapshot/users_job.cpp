#include <algorithm>

#include "base/path.h"
#include "runtimes/bundle.h"
#include "runtimes/owner_lookup.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

class UserReader {
 public:
  explicit UserReader(const Host& host) : host_(&host), owners_(host), names_(read_user_names(host)) {}

  // Null if the process ended, since its PID and what was read under it may then be another's.
  std::optional<GpuUser> describe(const Process& process) {
    const Container container = owners_.find(process);
    const auto name = names_.find(process.uid);
    GpuUser user{.process = process,
                 .user = name != names_.end() ? name->second : std::to_string(process.uid),
                 .owner = container.owner,
                 .is_granted = container.wants_gpu || !container.cdi_devices.empty()};
    return still_runs(*host_, process) ? std::optional(std::move(user)) : std::nullopt;
  }

 private:
  const Host* host_;
  OwnerLookup owners_;
  std::map<uint32_t, std::string> names_;
};

std::vector<GpuUser> find_listed(const Host& host, const JobRequest& request, UserReader& reader) {
  std::vector<GpuUser> users;
  for (const int pid : request.pids) {
    const Result<Process> process = read_process(host, pid);
    if (!process) continue;
    // A process without any NVIDIA device has merely inherited the number. Where descriptors are hidden,
    // one that began after this command did is not trusted either.
    const Result<bool> holds = holds_nvidia_device(host, process->pid);
    if (holds ? !*holds : process->started(request.system.boot_time) > request.system.now) continue;
    if (std::optional<GpuUser> user = reader.describe(*process)) {
      user->listed_as = pid;
      users.push_back(std::move(*user));
    }
  }
  return users;
}

// /dev/dri nodes of NVIDIA GPUs hold nvidia_drm, and with it the driver.
Strings drm_nodes(const Host& host) {
  Strings nodes;
  for (const std::string& path : host.glob("/sys/bus/pci/drivers/nvidia/*:*/drm/*"))
    nodes.push_back(join_path("/dev/dri", base_name(path)));
  return nodes;
}

Strings devices_among(const Strings& paths, const Strings& drm) {
  Strings devices;
  for (const std::string& path : paths) {
    // A driver container's nodes show with its root in front.
    const size_t at = path.rfind("/dev/");
    if (at == std::string::npos) continue;
    const std::string device(cut(std::string_view(path).substr(at), " (deleted)").first);
    if (device.starts_with("/dev/nvidia") || device == "/dev/dxg" || has(drm, device))
      add_once(devices, device);
  }
  std::ranges::sort(devices);
  return devices;
}

Strings modules_using_the_driver(const Host& host) {
  const std::string text = host.read("/proc/modules").value_or("");
  const Views fields = words(value_of(text, "nvidia", ' ').value_or(""));
  return fields.size() > 2 && fields[2] != "-" ? owned(words(fields[2], ",")) : Strings();
}

void send_holders(const Host& host, UserReader& reader) {
  const Result<std::vector<int>> pids = list_pids(host);
  if (!pids) return send_section("holders", Fact<Holders>::unreadable(pids.error().message));
  const Strings drm = drm_nodes(host);
  Holders holders{.modules = modules_using_the_driver(host)};
  const auto add = [&](int pid, const Strings& paths) {
    Strings devices = devices_among(paths, drm);
    const Result<Process> process = devices.empty() ? fail("holds none") : read_process(host, pid);
    std::optional<GpuUser> user = process ? reader.describe(*process) : std::nullopt;
    if (!user) return false;
    user->devices = std::move(devices);
    holders.processes.push_back(std::move(*user));
    return true;
  };
  std::vector<int> others;
  for (const int pid : *pids) {
    const Result<Strings> targets = host.link_targets(proc_path(pid, "fd"));
    if (!targets && targets.error().is_denial()) ++holders.unreadable;
    if (targets && !add(pid, *targets)) others.push_back(pid);
  }
  send_section("holders", holders);
  // A mapping holds a device after its descriptor is closed. Reading maps can block, so it comes last.
  for (const int pid : others) {
    if (add(pid, read_mapped_files(host, pid))) send_section("holders", holders);
  }
}

// The checkpoint keeps the allocations of pods that have ended, so each is checked against its engine.
std::vector<Owner> find_live_pods(const Host& host, const Checkpoint& checkpoint) {
  if (checkpoint.allocations.empty()) return {};
  const Strings pod_folders = host.list("/var/log/pods").value_or(Strings());
  const Strings log_names = host.list("/var/log/containers").value_or(Strings());
  Strings bundle_folders = storage_folders(host);
  for (const std::string& tasks : containerd_task_folders())
    bundle_folders.insert(bundle_folders.end(), {tasks + "/k8s.io", tasks + "/moby"});
  std::vector<Owner> live;
  for (const Allocation& allocation : checkpoint.allocations) {
    const auto folder = std::ranges::find_if(
        pod_folders, [&](const std::string& name) { return name.ends_with("_" + allocation.pod_uid); });
    const Strings parts = folder != pod_folders.end() ? owned(split(*folder, '_')) : Strings();
    if (parts.size() != 3) continue;
    const std::string start = parts[1] + "_" + parts[0] + "_" + allocation.container + "-";
    for (auto name = std::ranges::lower_bound(log_names, start);
         name != log_names.end() && name->starts_with(start); ++name) {
      const std::string id(cut(std::string_view(*name).substr(start.size()), ".log").first);
      if (!is_container_id(id) || std::ranges::none_of(bundle_folders, [&](const std::string& at) {
            return host.exists(join_path(at, id));
          }))
        continue;
      live.push_back({.container_id = id,
                      .container_name = allocation.container,
                      .pod_namespace = parts[0],
                      .pod_name = parts[1],
                      .pod_uid = parts[2]});
      break;
    }
  }
  return live;
}

}  // namespace

void serve_users_job(const Host& host, const JobRequest& request) {
  UserReader reader(host);
  send_section("users", find_listed(host, request, reader));
  if (request.live_pods) {
    const Fact checkpoint(read_checkpoint(host));
    send_section("checkpoint", checkpoint);
    send_section("live_pods", find_live_pods(host, *checkpoint));
  }
  if (request.holders) send_holders(host, reader);
}

}  // namespace gpunode
