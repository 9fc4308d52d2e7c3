#include <algorithm>

#include "base/path.h"
#include "runtimes/bundle.h"
#include "runtimes/claims.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

// Tells a pod's running containers from the names of their logs, and from their engine's directories.
class LivePods {
 public:
  explicit LivePods(const Host& host)
      : host_(&host),
        pod_directories_(host.list("/var/log/pods").value_or(Strings())),
        log_names_(host.list("/var/log/containers").value_or(Strings())),
        bundle_directories_(storage_directories(host)) {
    for (const std::string& tasks : containerd_task_directories())
      bundle_directories_.insert(bundle_directories_.end(), {tasks + "/k8s.io", tasks + "/moby"});
    std::erase_if(bundle_directories_, [&](const std::string& directory) { return !host.exists(directory); });
  }

  // The kubelet keeps a device plugin's allocations after their pods have ended, so those need a running
  // container. A claim is held from the moment that it is prepared until it is given back.
  [[nodiscard]] std::optional<Owner> holder_of(const Allocation& allocation) const {
    const auto directory = std::ranges::find_if(
        pod_directories_, [&](const std::string& name) { return name.ends_with(allocation.pod_uid); });
    const Strings parts = directory != pod_directories_.end() ? owned(split(*directory, '_')) : Strings();
    if (parts.size() != 3) return std::nullopt;
    const Owner pod{.pod_namespace = parts[0], .pod_name = parts[1], .pod_uid = parts[2]};
    const std::vector<Owner> running = running_containers(pod);
    const auto found = std::ranges::find_if(running, [&](const Owner& one) {
      return allocation.is_of_claim() ? running.size() == 1 || uses_claim(one, allocation)
                                      : one.container_name == allocation.container;
    });
    if (found != running.end()) return *found;
    return allocation.is_of_claim() ? std::optional(pod) : std::nullopt;
  }

 private:
  // "" if the container has ended.
  [[nodiscard]] std::string directory_of(const std::string& id) const {
    for (const std::string& directory : bundle_directories_) {
      if (std::string own = join_path(directory, id); host_->exists(own)) return own;
    }
    return {};
  }

  // The logs are named POD_NAMESPACE_CONTAINER-ID.log.
  [[nodiscard]] std::vector<Owner> running_containers(Owner owner) const {
    std::vector<Owner> running;
    const std::string start = owner.pod_name + "_" + owner.pod_namespace + "_";
    for (auto name = std::ranges::lower_bound(log_names_, start);
         name != log_names_.end() && name->starts_with(start); ++name) {
      const std::string_view rest = cut(std::string_view(*name).substr(start.size()), ".log").first;
      const size_t dash = rest.rfind('-');
      owner.container_name = rest.substr(0, dash);
      owner.container_id = rest.substr(dash + 1);
      if (is_container_id(owner.container_id) && !directory_of(owner.container_id).empty())
        running.push_back(owner);
    }
    return running;
  }

  [[nodiscard]] bool uses_claim(const Owner& owner, const Allocation& claimed) const {
    std::string directory = directory_of(owner.container_id);
    if (host_->exists(directory + "/userdata")) directory += "/userdata";  // CRI-O's
    const Result<Container> container =
        read_bundle(*host_, {.directory = directory, .id = owner.container_id}, 0);
    return container && has_claimed_gpu(*container, claimed);
  }

  const Host* host_;
  Strings pod_directories_, log_names_, bundle_directories_;
};

// It also fills in the container of each claim.
std::vector<Owner> find_live_pods(const Host& host, std::vector<Allocation>& allocations) {
  if (allocations.empty()) return {};
  const LivePods pods(host);
  std::vector<Owner> live;
  for (Allocation& allocation : allocations) {
    std::optional<Owner> holder = pods.holder_of(allocation);
    if (!holder) continue;
    allocation.container = holder->container_name;
    live.push_back(std::move(*holder));
  }
  return live;
}

}  // namespace

void serve_allocations_job(const Host& host, const JobRequest& /*request*/) {
  Fact checkpoint(read_checkpoint(host));
  Checkpoint* known = checkpoint.if_known();
  const std::vector<Owner> live =
      known != nullptr ? find_live_pods(host, known->allocations) : std::vector<Owner>();
  send_section(&Snapshot::checkpoint, checkpoint);
  send_section(&Snapshot::live_pods, live);
}

}  // namespace gpunode
