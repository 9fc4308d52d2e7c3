#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"

// Findings from the last lines of a crashed container's log.
namespace gpunode {
namespace {

// A log may raise only faults of the container or its settings. The node's state is read from the node
// itself, since a log can be out of date.
bool log_may_decide(const Node& node, const std::string& id) {
  const CatalogEntry* entry = find_entry(id);
  if (entry == nullptr) return false;
  if (id == "shm-too-small" || id == "memlock-too-low") return node->target.is_named();
  if (entry->layer == Layer::workload) return true;
  return has({"management-privilege-missing", "driver-capability-missing", "selinux-denies-device",
              "device-permissions", "host-mount-collides", "ldconfig-hook-failed", "rootless-cgroup-denied",
              "inotify-exhausted", "device-id-stale", "runtime-lacks-cdi-support"},
             id);
}

// Whether what is known of the node and the container rules this cause out.
bool is_ruled_out(const Node& node, const ExaminedContainer& examined, const std::string& id) {
  const CatalogEntry* entry = find_entry(id);
  const Container& container = examined.container;
  if (entry == nullptr) return true;
  if (entry->layer <= Layer::driver) return node->driver.answered() && id != "compute-mode-exclusive";
  if (id == "selinux-denies-device") return !node->system->selinux_enforcing;
  if (id == "device-permissions")
    return node->module->nodes.known() &&
           std::ranges::all_of(*node->module->nodes,
                               [](const DeviceNode& one) { return (one.mode & 6U) == 6U; });
  if (id == "host-mount-collides") return !container.mounts_host_run && !container.owner.is_pod();
  if (id == "rootless-cgroup-denied") return container.owner.is_pod();
  if (const Version image(container.variable("CUDA_VERSION")); id == "cuda-too-new" && image.known())
    return image <= Version(node.driver_cuda());
  if (id == "gpu-not-requested") return container.wants_gpu;
  if (id == "driver-libs-not-injected" || id == "container-predates-runtime")
    return is_nvidia_binary(container.handler.value_or(""));
  // The other rules have read the runtime's configuration.
  return entry->layer == Layer::runtime && !log_may_decide(node, id);
}

// The causes that remain, the likeliest first; none if the message is not enough to go on.
Strings decide(const Node& node, const ExaminedContainer& examined, const LoggedError& error) {
  if (error.causes.empty()) return {};
  if (error.decisive && log_may_decide(node, error.causes.front())) return {error.causes.front()};
  Strings left = error.causes;
  std::erase_if(left, [&](const std::string& id) { return is_ruled_out(node, examined, id); });
  const bool within_the_container = std::ranges::all_of(
      left, [](const std::string& id) { return find_entry(id)->layer >= Layer::container; });
  const bool is_enough =
      left.size() == 1 || (error.telling && within_the_container && examined.view.is_absent());
  return !left.empty() && is_enough && log_may_decide(node, left.front()) ? left : Strings();
}

void judge_logged(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Container& container = examined.container;
  const bool asked_for_nothing = !expects_gpu(examined) && examined.view.is_absent();
  for (const LoggedError& error : examined.errors) {
    if (asked_for_nothing && has(error.causes, "driver-libs-not-injected") && node->checkpoint.known()) {
      out.raise("gpu-not-requested", subject_of(examined),
                fmt::format("{} was not given a GPU, because it asked for none", describe(examined)))
          .seen(error.source, error.text)
          .seen(node->checkpoint->path, "no GPU is allocated to it");
      return;
    }
  }
  bool decided = false;
  for (const LoggedError& error : examined.errors) {
    const Strings causes = decide(node, examined, error);
    if (causes.empty()) continue;
    const std::string& id = causes.front();
    decided = true;
    const std::string& title = find_entry(id)->title;
    out.raise(id, subject_of(examined), fmt::format("{} failed: {}", describe(examined), title))
        .as(Impact::workload)  // a tenant can write any text to its log
        .seen(error.source, error.text)
        .note(causes.size() > 1 ? "This is the likeliest cause. The same message can come from " +
                                      join({causes.begin() + 1, causes.end()}) + "."
                                : "")
        .fill("namespace", container.owner.pod_namespace)
        .fill("pod", container.owner.pod_name)
        .fill("runtime", name_of(container.owner.engine));
  }
  if (decided || !examined.view.is_absent()) return;
  if (!examined.errors.empty()) {
    const LoggedError& error = examined.errors.front();
    Strings left = error.causes;
    std::erase_if(left, [&](const std::string& id) { return is_ruled_out(node, examined, id); });
    out.unchecked("container",
                  fmt::format("{} does not run. It logged \"{}\", which {}", describe(examined), error.text,
                              left.empty() ? "nothing on the node explains" : "can mean " + join_some(left)));
  } else if (container.wants_gpu || node->target.is_named()) {
    out.unchecked("container",
                  describe(examined) + " does not run, and has logged no GPU error that gpunode knows");
  }
}

}  // namespace

void check_container_logs(const Node& node, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) {
    if (!node.lacks_driver(examined)) judge_logged(node, examined, out);
  }
}

}  // namespace gpunode
