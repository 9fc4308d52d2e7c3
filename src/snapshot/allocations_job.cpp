#include <algorithm>

#include "base/path.h"
#include "runtimes/bundle.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

// The checkpoint keeps the allocations of pods that have ended, so each is checked against its engine.
std::vector<Owner> find_live_pods(const Host& host, const Checkpoint& checkpoint) {
  if (checkpoint.allocations.empty()) return {};
  const Strings pod_directories = host.list("/var/log/pods").value_or(Strings());
  const Strings log_names = host.list("/var/log/containers").value_or(Strings());
  Strings bundle_directories = storage_directories(host);
  for (const std::string& tasks : containerd_task_directories())
    bundle_directories.insert(bundle_directories.end(), {tasks + "/k8s.io", tasks + "/moby"});
  std::erase_if(bundle_directories, [&](const std::string& directory) { return !host.exists(directory); });
  std::vector<Owner> live;
  for (const Allocation& allocation : checkpoint.allocations) {
    const auto directory = std::ranges::find_if(
        pod_directories, [&](const std::string& name) { return name.ends_with(allocation.pod_uid); });
    const Strings parts = directory != pod_directories.end() ? owned(split(*directory, '_')) : Strings();
    if (parts.size() != 3) continue;
    const std::string start = parts[1] + "_" + parts[0] + "_" + allocation.container + "-";
    for (auto name = std::ranges::lower_bound(log_names, start);
         name != log_names.end() && name->starts_with(start); ++name) {
      const std::string id(cut(std::string_view(*name).substr(start.size()), ".log").first);
      if (!is_container_id(id) || std::ranges::none_of(bundle_directories, [&](const std::string& at) {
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

void serve_allocations_job(const Host& host, const JobRequest& /*request*/) {
  const Fact checkpoint(read_checkpoint(host));
  send_section(&Snapshot::checkpoint, checkpoint);
  send_section(&Snapshot::live_pods, find_live_pods(host, *checkpoint));
}

}  // namespace gpunode
