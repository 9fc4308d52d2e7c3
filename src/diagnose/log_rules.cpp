#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/preconditions.h"
#include "diagnose/rules.h"

// Findings from the last lines of a crashed container's log.
namespace gpunode {
namespace {

// A log may raise only faults of the container or its settings. The node's state is read from the node
// itself, since a log can be out of date.
bool log_may_decide(const Node& node, const ExaminedContainer& examined, const std::string& id) {
  const CatalogEntry* entry = find_entry(id);
  if (entry == nullptr) return false;
  // Without a target, a job's own trouble with memory is no news for the node's operator.
  if (has({"shm-too-small", "memlock-too-low", "host-out-of-memory"}, id)) return node->target.is_named();
  if (entry->layer == Layer::network)
    return entry->effect.impact == Impact::workload && node->target.is_named();
  if (id == "known-bad-combination")
    return examined.container.injection_failed || component_kind_of(examined.container.owner.pod_name);
  if (entry->layer == Layer::workload) return true;
  return has(
      {"management-privilege-missing", "driver-capability-missing", "selinux-denies-device",
       "device-permissions", "host-mount-collides", "ldconfig-hook-failed", "rootless-cgroup-denied",
       "inotify-exhausted", "device-id-stale", "runtime-lacks-cdi-support", "bpf-hardening-breaks-hook"},
      id);
}

Strings possible_causes(const Node& node, const ExaminedContainer& examined, const LoggedError& error) {
  Strings left = error.causes;
  std::erase_if(left, [&](const std::string& id) {
    if (is_ruled_out(node, examined, id)) return true;
    // The other rules have read the runtime's configuration.
    return find_entry(id)->layer == Layer::runtime && id != "container-predates-runtime" &&
           !log_may_decide(node, examined, id);
  });
  return left;
}

// The causes that remain, the likeliest first; none if the message is not enough to go on.
Strings decide(const Node& node, const ExaminedContainer& examined, const LoggedError& error) {
  if (error.causes.empty()) return {};
  const std::string& first = error.causes.front();
  // An image's CUDA_VERSION says nothing of a CUDA that pip put beside it.
  const bool stands = first == "cuda-too-new" || !is_ruled_out(node, examined, first);
  if (error.decisive && stands && log_may_decide(node, examined, first)) return {first};
  const Strings left = possible_causes(node, examined, error);
  const bool within_the_container = std::ranges::all_of(
      left, [](const std::string& id) { return find_entry(id)->layer >= Layer::container; });
  const bool is_enough =
      left.size() == 1 || (error.telling && within_the_container && examined.view.is_absent());
  return !left.empty() && is_enough && log_may_decide(node, examined, left.front()) ? left : Strings();
}

// While the Operator's driver pod cannot load the module, its log is the only witness of why.
bool judge_driver_pod(const Node& node, const ExaminedContainer& examined, Findings& out) {
  if (component_kind_of(examined.container.owner.pod_name) != ComponentKind::driver ||
      !node->module.known() || node->module->loaded)
    return false;
  for (const LoggedError& error : examined.errors) {
    for (const std::string& id : possible_causes(node, examined, error)) {
      // The other causes in the kernel show on the node itself.
      if (!has({"selinux-denies-module-load", "secure-boot-rejects-module", "driver-not-built-for-kernel"},
               id))
        continue;
      if (!error.decisive && !error.telling) continue;
      Draft& draft = out.raise(id, "", fmt::format("the driver's pod fails: {}", find_entry(id)->title))
                         .seen(error.source, error.text);
      if (id == "driver-not-built-for-kernel") draft.fix(managed_driver_hint(node));
      return true;
    }
  }
  return false;
}

bool judge_request(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Owner& owner = examined.container.owner;
  if (expects_gpu(examined) || !examined.view.is_absent() || component_kind_of(owner.pod_name)) return false;
  const auto missed_the_driver = std::ranges::find_if(examined.errors, [](const LoggedError& error) {
    return has(error.causes, "driver-libs-not-injected");
  });
  const bool has_logged_it = missed_the_driver != examined.errors.end();
  // The kubelet forgets the claims of a pod that has ended, so only its log shows that it had no GPU.
  if (owner.is_pod() ? !has_logged_it || !node->checkpoint.known() : !node->target.is_named()) return false;
  Draft& draft = raise_not_requested(
      node, examined, owner.is_pod() ? "the kubelet allocated no GPU to it" : "its settings ask for no GPU",
      out);
  if (has_logged_it) draft.seen(missed_the_driver->source, missed_the_driver->text);
  return true;
}

void note_undecided(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const std::string subject = subject_of(examined);
  const auto explains_it = [&](const Finding& finding) {
    return finding.severity == Severity::error &&
           (has(finding.subjects, subject) ||
            std::ranges::any_of(examined.errors, [&](const LoggedError& error) {
              return has(error.causes, finding.id) || finding.effect.impact == Impact::node;
            }));
  };
  if (examined.errors.empty()) {
    if (!examined.container.claims.empty() &&
        out.any([&](const Finding& one) { return has(one.subjects, subject); }))
      return;
    if (examined.container.wants_gpu || node->target.is_named())
      out.unchecked("container",
                    describe(examined) + " does not run, and has logged no GPU error that gpunode knows");
  } else if (!out.any(explains_it)) {
    const LoggedError& error = examined.errors.front();
    const Strings left = possible_causes(node, examined, error);
    out.unchecked("container",
                  fmt::format("{} does not run. It logged \"{}\", which {}", describe(examined), error.text,
                              left.empty() ? "nothing on the node explains" : "can mean " + join_some(left)));
  }
}

void judge_logged(const Node& node, const ExaminedContainer& examined, Findings& out) {
  if (judge_driver_pod(node, examined, out) || judge_request(node, examined, out)) return;
  const Owner& owner = examined.container.owner;
  bool decided = false;
  for (const LoggedError& error : examined.errors) {
    const Strings causes = decide(node, examined, error);
    if (causes.empty()) continue;
    const std::string& id = causes.front();
    decided = true;
    Draft& draft =
        out.raise(id, subject_of(examined),
                  fmt::format("{} failed: {}", describe(examined), find_entry(id)->title))
            .as(Impact::workload)  // a tenant can write any text to its log
            .seen(error.source, error.text)
            .note(causes.size() > 1 ? "This is the likeliest cause. The same message can come from " +
                                          join({causes.begin() + 1, causes.end()}) + "."
                                    : "")
            .fill("namespace", owner.pod_namespace)
            .fill("pod", owner.pod_name)
            .fill("runtime", name_of(owner.engine));
    if (id == "known-bad-combination") draft.as(Severity::error);  // it has happened
  }
  if (!decided && examined.view.is_absent()) note_undecided(node, examined, out);
}

}  // namespace

void check_container_logs(const Node& node, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) {
    if (!node.lacks_driver(examined)) judge_logged(node, examined, out);
  }
}

}  // namespace gpunode
