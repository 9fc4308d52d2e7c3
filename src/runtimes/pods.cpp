#include "runtimes/pods.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/format.h"
#include "base/path.h"
#include "runtimes/claims.h"
#include "runtimes/components.h"

namespace gpunode {
namespace {

struct Pod {
  Owner owner;
  std::optional<Container> sandbox;
  std::map<std::string, size_t> running;   // indexes into the container list, by container name
  std::map<std::string, Container> ended;  // those whose bundle is still there
  std::map<std::string, Allocation> allocations;
  std::vector<const Allocation*> claimed;
  int64_t last_start = 0;
};

// The files are named by the count of restarts: 0.log, 1.log.
Strings newest_logs(const Host& host, const std::string& directory) {
  std::vector<int64_t> restarts;
  for (const std::string& name : host.list(directory).value_or(Strings())) {
    const auto number = to_integer(cut(name, ".").first);
    if (number && name.ends_with(".log")) restarts.push_back(*number);
  }
  std::ranges::sort(restarts, std::greater());
  Strings paths;
  for (size_t at = 0; at < restarts.size() && at < 2; ++at)
    paths.push_back(fmt::format("{}/{}.log", directory, restarts[at]));
  return paths;
}

std::string key_of(const Owner& owner) { return owner.pod_uid.empty() ? owner.label() : owner.pod_uid; }

// Until its claims are prepared, a pod's name is nowhere on the node. But the name of a claim that was made
// from a template starts with it.
void add_named_pod(const ContainerSources& sources, std::map<std::string, Pod>& pods) {
  const std::string& named = sources.named_pod;
  const auto is_named_pod = [&](const auto& pod) {
    return pod.second.owner.pod_name == named || pod.second.owner.label() == named;
  };
  if (named.empty() || std::ranges::any_of(pods, is_named_pod)) return;
  for (const Allocation& allocation : sources.checkpoint->allocations) {
    const auto [space, claim] = cut(allocation.claim, "/");
    const std::string_view name = base_name(named);
    const bool is_its_claim = (contains(named, "/") ? allocation.claim : claim).starts_with(named + "-");
    if (allocation.awaits_driver() && is_its_claim && !pods.contains(allocation.pod_uid))
      pods[allocation.pod_uid].owner = {
          .pod_namespace = std::string(space), .pod_name = std::string(name), .pod_uid = allocation.pod_uid};
  }
}

std::map<std::string, Pod> group_by_pod(const ContainerSources& sources, std::vector<Container>& containers) {
  std::map<std::string, Pod> pods;
  const auto has_ended = [](const Container& one) { return one.owner.is_pod() && !one.pid; };
  for (const Container& container : containers) {
    if (!has_ended(container)) continue;
    Pod& pod = pods[key_of(container.owner)];
    pod.owner = container.owner;
    pod.ended[container.owner.container_name] = container;
  }
  std::erase_if(containers, has_ended);
  for (size_t at = 0; at < containers.size(); ++at) {
    const Container& container = containers[at];
    if (!container.owner.is_pod()) continue;
    Pod& pod = pods[key_of(container.owner)];
    pod.owner = container.owner;
    if (container.is_sandbox) {
      pod.sandbox = container;
    } else {
      pod.running[container.owner.container_name] = at;
      pod.last_start = std::max(pod.last_start, container.started.value_or(0));
    }
  }
  // The kubelet creates this directory before the sandbox, so a pod that never started has one too.
  for (const std::string& name : sources.host->list(kPodLogs).value_or(Strings())) {
    const Strings parts = owned(split(name, '_'));
    if (parts.size() == 3 && !pods.contains(parts[2]))
      pods[parts[2]].owner = {.pod_namespace = parts[0], .pod_name = parts[1], .pod_uid = parts[2]};
  }
  add_named_pod(sources, pods);
  for (const Allocation& allocation : sources.checkpoint->allocations) {
    const auto pod = pods.find(allocation.pod_uid);
    if (pod == pods.end()) continue;
    if (allocation.is_of_claim()) {
      pod->second.claimed.push_back(&allocation);
      continue;
    }
    Allocation& merged = pod->second.allocations[allocation.container];
    merged.delivery = allocation.delivery;
    merged.devices.insert(merged.devices.end(), allocation.devices.begin(), allocation.devices.end());
  }
  return pods;
}

std::string log_directory(const Owner& owner) {
  return fmt::format("{}/{}_{}_{}", kPodLogs, owner.pod_namespace, owner.pod_name, owner.pod_uid);
}

void add_stopped(const ContainerSources& sources, Pod& pod, std::vector<Container>& containers) {
  const Host& host = *sources.host;
  const bool system_pod = component_kind_of(pod.owner.pod_name).has_value();
  Strings names = system_pod || sources.include_ended || !pod.claimed.empty()
                      ? host.list(log_directory(pod.owner)).value_or(Strings())
                      : Strings();
  for (const auto& [name, allocation] : pod.allocations) add_once(names, name);
  for (const auto& [name, ended] : pod.ended) add_once(names, name);
  if (names.empty() && pod.running.empty() && (sources.include_ended || !pod.claimed.empty()))
    names.emplace_back();
  for (const std::string& name : names) {
    if (pod.running.contains(name)) continue;
    Container container{.owner = pod.owner, .source = log_directory(pod.owner)};
    container.owner.container_id.clear();
    container.owner.container_name = name;
    if (pod.ended.contains(name)) container = pod.ended.at(name);
    container.log_files = newest_logs(host, join_path(log_directory(pod.owner), name));
    const int64_t last_wrote = container.log_files.empty()
                                   ? 0
                                   : host.stat(container.log_files.front()).value_or(FileInfo()).modified;
    // A container that stopped logging before the others started is an init container that succeeded.
    const bool is_finished_init =
        !container.log_files.empty() && !pod.running.empty() && last_wrote <= pod.last_start;
    const bool ended_long_ago = !pod.sandbox && last_wrote + kRecentSeconds < sources.system->now;
    if (is_finished_init || (ended_long_ago && !sources.include_ended)) continue;
    pod.running[name] = containers.size();
    containers.push_back(std::move(container));
  }
}

// The containers that have the claim's GPU. Failing those, the ones that would most likely use it.
std::vector<Container*> users_of_claim(const Pod& pod, const Allocation& claimed,
                                       std::vector<Container>& containers) {
  const auto doubt_about = [&](const Container& container) {
    if (has_claimed_gpu(container, claimed)) return 0;
    if (!container.pid) return 1;
    return container.visible_devices().empty() ? 3 : 2;
  };
  std::map<int, std::vector<Container*>> by_doubt;
  for (const auto& [name, at] : pod.running) by_doubt[doubt_about(containers[at])].push_back(&containers[at]);
  return by_doubt.empty() ? std::vector<Container*>() : by_doubt.begin()->second;
}

void assign_claims(Pod& pod, std::vector<Container>& containers) {
  for (const Allocation* claimed : pod.claimed) {
    for (Container* container : users_of_claim(pod, *claimed, containers)) {
      Allocation& merged = pod.allocations[container->owner.container_name];
      merged.delivery = Delivery::cdi;
      for (const std::string& id : claimed->devices) add_once(merged.devices, id);
      for (const std::string& name : claimed->cdi_devices) add_once(container->cdi_devices, name);
      add_once(container->claims, claimed->claim);
    }
  }
}

void complete(const ContainerSources& sources, const Pod& pod, Container& container) {
  if (pod.sandbox) {
    container.sandbox_started = pod.sandbox->started;
    if (!container.handler) {
      container.handler = pod.sandbox->handler;
      container.source = pod.sandbox->source;
    }
  }
  const auto allocation = pod.allocations.find(container.owner.container_name);
  if (allocation == pod.allocations.end()) return;
  container.wants_gpu = true;
  container.allocated = allocation->second.devices;
  if (container.delivery == Delivery::unknown) container.delivery = allocation->second.delivery;
  // A crash-looping container runs briefly between crashes, and its previous log says why it crashed.
  constexpr int64_t kBetweenCrashes = 60;
  container.just_restarted =
      container.pid && container.started.value_or(0) + kBetweenCrashes >= sources.system->now;
  if (container.pid)
    container.log_files =
        newest_logs(*sources.host, join_path(log_directory(pod.owner), container.owner.container_name));
}

}  // namespace

bool is_gpu_system_pod(std::string_view name) {
  constexpr std::array kNames = {"nvidia-operator-validator", "nvidia-cuda-validator", "nvidia-device-plugin",
                                 "gpu-feature-discovery",     "nvidia-dcgm",           "dcgm-exporter",
                                 "nvidia-mig-manager"};
  return std::ranges::any_of(kNames, [&](const char* known) { return contains(name, known); });
}

void complete_pods(const ContainerSources& sources, std::vector<Container>& containers) {
  for (auto& [uid, pod] : group_by_pod(sources, containers)) {
    add_stopped(sources, pod, containers);
    assign_claims(pod, containers);
    for (const auto& [name, at] : pod.running) complete(sources, pod, containers[at]);
  }
}

}  // namespace gpunode
