#include <pwd.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <thread>

#include "base/parallel.h"
#include "base/path.h"
#include "runtimes/owner_lookup.h"
#include "snapshot/jobs.h"
#include "snapshot/leftovers.h"

namespace gpunode {
namespace {

class UserReader {
 public:
  explicit UserReader(const Host& host) : host_(&host), owners_(host), names_(read_user_names(host)) {}

  // Empty if the process has ended, since its PID may have been reused while it was being read.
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

std::optional<GpuUser> find_user(const Host& host, const System& system, int pid, UserReader& reader) {
  const Result<Process> process = read_process(host, pid);
  if (!process) return std::nullopt;
  // Guard against PID reuse: the process must have an NVIDIA device open. If its descriptors cannot be read,
  // it must have started before this command did.
  const Result<bool> holds = holds_nvidia_device(host, process->pid);
  if (holds ? !*holds : process->started(system.boot_time) > system.now) return std::nullopt;
  std::optional<GpuUser> user = reader.describe(*process);
  if (user) user->listed_as = pid;
  return user;
}

std::vector<GpuUser> find_listed(const Host& host, const JobRequest& request) {
  std::vector<std::optional<GpuUser>> found(request.pids.size());
  in_parallel(found.size(), [&](size_t first, size_t last) {
    UserReader reader(host);
    for (size_t at = first; at < last; ++at)
      found[at] = find_user(host, request.system, request.pids[at], reader);
  });
  std::vector<GpuUser> users;
  for (std::optional<GpuUser>& user : found) {
    if (user) users.push_back(std::move(*user));
  }
  return users;
}

// The name service is this process's, so it is asked only if that is the node's too.
bool shares_name_service(const Host& host) {
  constexpr std::string_view kPath = "/etc/nsswitch.conf";
  const Result<FileInfo> own = Host::open("/").and_then([&](const Host& here) { return here.stat(kPath); });
  const Result<FileInfo> nodes = host.stat(kPath);
  return own && nodes && own->same_file(*nodes);
}

// LDAP can hang, so a thread asks, and is left behind at the deadline. The worker's exit ends it.
std::string ask_name_service(uint32_t uid, Clock::time_point deadline) {
  if (Clock::now() >= deadline) return {};
  std::packaged_task<std::string()> ask([uid] {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 16384> buffer{};
    ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
    return std::string(found != nullptr ? found->pw_name : "");
  });
  std::future<std::string> name = ask.get_future();
  std::thread(std::move(ask)).detach();
  return name.wait_until(deadline) == std::future_status::ready ? name.get() : "";
}

// Returns whether it asked. A pod's users are not the node's.
bool name_directory_users(const Host& host, std::vector<GpuUser>& users) {
  const auto is_nameless = [](const GpuUser& user) {
    return user.owner.pod_uid.empty() && user.user == std::to_string(user.process.uid);
  };
  if (std::ranges::none_of(users, is_nameless) || !shares_name_service(host)) return false;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(500);
  std::map<uint32_t, std::string> names;
  for (GpuUser& user : users) {
    if (!is_nameless(user)) continue;
    const auto [name, is_new] = names.try_emplace(user.process.uid);
    if (is_new) name->second = ask_name_service(user.process.uid, deadline);
    if (!name->second.empty()) user.user = name->second;
  }
  return true;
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
    // The paths of a driver container's device nodes start with its root.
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

void send_holders(const Host& host) {
  UserReader reader(host);
  const Result<std::vector<int>> pids = list_pids(host);
  if (!pids) return send_section(&Snapshot::holders, Fact<Holders>::unreadable(pids.error().message));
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
  send_section(&Snapshot::holders, holders);
  // A mapping holds a device after its descriptor is closed. Reading maps can block, so it comes last.
  for (const int pid : others) {
    if (add(pid, read_mapped_files(host, pid))) send_section(&Snapshot::holders, holders);
  }
}

}  // namespace

void serve_users_job(const Host& host, const JobRequest& request) {
  std::vector<GpuUser> users = find_listed(host, request);
  send_section(&Snapshot::users, users);
  if (request.holders) send_holders(host);
  if (mark_leftovers(host, users)) send_section(&Snapshot::users, users);
  if (request.only_driver && name_directory_users(host, users)) send_section(&Snapshot::users, users);
}

}  // namespace gpunode
