#include "diagnose/chains.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/rules.h"

namespace gpunode {
namespace {

// A link is broken by an error. It is fine only if it was seen working, and no warning puts it in doubt.
class ChainTracer {
 public:
  ChainTracer(const Node& node, const std::vector<Finding>& findings) : node_(&node) {
    for (const Finding& finding : findings) {
      if (finding.severity != Severity::info) alarms_.push_back(&finding);
    }
    std::ranges::stable_sort(alarms_, {}, &Finding::severity);
    for (const Engine& engine : *node->engines) owners_.push_back(engine.label());
    for (const LxcGuest& guest : node->launchers->lxc_guests) owners_.push_back(guest.config);
  }

  std::vector<Chain> trace() {
    add("process", {});
    if (node_->inside()) return std::move(chains_);
    for (const Engine& engine : *(*node_)->engines) add_engine(engine);
    add_schedulers();
    add_launchers();
    return std::move(chains_);
  }

 private:
  template <class Test>
  [[nodiscard]] ChainLink link_unless(std::string name, bool is_seen, const Test& breaks) const {
    const auto cause = std::ranges::find_if(alarms_, [&](const Finding* one) { return breaks(*one); });
    if (cause != alarms_.end() && (*cause)->severity == Severity::warning) return {.name = std::move(name)};
    if (cause != alarms_.end())
      return {.name = std::move(name), .state = LinkState::broken, .cause = (*cause)->root_cause};
    return {.name = std::move(name), .state = is_seen ? LinkState::fine : LinkState::unchecked};
  }

  // Broken by one of `ids`, unless that finding is about another runtime than `owner`.
  [[nodiscard]] ChainLink link(std::string name, bool is_seen, const Strings& ids,
                               const std::string& owner) const {
    return link_unless(std::move(name), is_seen, [&](const Finding& finding) {
      return has(ids, finding.id) && std::ranges::none_of(finding.subjects, [&](const std::string& subject) {
               return subject != owner && has(owners_, subject);
             });
    });
  }

  // Broken by any finding about `subject`.
  [[nodiscard]] ChainLink link_of(std::string name, bool is_seen, const std::string& subject) const {
    return link_unless(std::move(name), is_seen,
                       [&](const Finding& finding) { return has(finding.subjects, subject); });
  }

  // Every chain starts with a driver that answers, and a CUDA that starts.
  void add(std::string name, const std::vector<ChainLink>& further) {
    const DriverState& driver = (*node_)->driver;
    const bool some_gpu_answers = std::ranges::any_of(driver.gpus, [](const Gpu& gpu) { return !gpu.fault; });
    const auto stops_gpus = [](const Finding& finding) {
      return finding.effect.stops == Stops::gpus && finding.effect.impact <= Impact::gpu;
    };
    Chain chain{.name = std::move(name)};
    chain.links = {link_unless("driver", some_gpu_answers,
                               [&](const Finding& one) { return !some_gpu_answers && stops_gpus(one); }),
                   link_unless("cuda", driver.cuda_starts(), [&](const Finding& one) {
                     return !driver.cuda_starts() && stops_gpus(one) &&
                            (one.effect.impact == Impact::node || driver.cuda_status.known());
                   })};
    chain.links.insert(chain.links.end(), further.begin(), further.end());
    chains_.push_back(std::move(chain));
  }

  [[nodiscard]] ChainLink daemon_link(const Engine& engine) const {
    return link_unless("runtime", engine.pid || engine.kind == EngineKind::podman, [&](const Finding& one) {
      if (one.id == "runtime-config-invalid")
        return !one.subjects.empty() &&
               std::ranges::count(engine.config.files, one.subjects.front(), &ConfigFile::path) > 0;
      return has({"gpu-component-down", "runtime-restart-needed", "engine-cannot-see-host-driver"}, one.id) &&
             has(one.subjects, engine.label());
    });
  }

  [[nodiscard]] ChainLink toolkit_link(const Engine& engine) const {
    const Toolkit& toolkit = *(*node_)->toolkit;
    return link_unless(
        "toolkit", (*node_)->toolkit.known() && toolkit.unreadable.empty(), [&](const Finding& one) {
          return (!toolkit.config_path.empty() && has(one.subjects, toolkit.config_path)) ||
                 has({"driver-root-empty", "device-list-strategy-mismatch", "bpf-hardening-breaks-hook"},
                     one.id) ||
                 (one.id == "rootless-cgroup-denied" && engine.kind == EngineKind::docker);
        });
  }

  [[nodiscard]] ChainLink spec_link(const std::string& owner) const {
    return link("cdi-spec", !(*node_)->cdi_specs->empty(),
                {"cdi-spec-missing", "cdi-spec-invalid", "cdi-spec-too-new", "cdi-spec-stale",
                 "cdi-spec-incomplete", "cdi-spec-dir-not-searched", "runtime-lacks-cdi-support"},
                owner);
  }

  void add_engine(const Engine& engine) {
    const std::string owner = engine.label();
    const Handler* handler = engine.config.nvidia_handler();
    const ChainLink registered =
        link("handler", handler != nullptr,
             {"runtime-not-configured", "runtime-config-wrong-file", "runtime-config-overwritten"}, owner);
    if (!engine.pid && engine.kind != EngineKind::podman && daemon_link(engine).state != LinkState::broken)
      return;  // it is installed, and not in use
    if (handler != nullptr) {
      add(owner + " handler",
          {daemon_link(engine), registered, link_of("program", !handler->binary_missing, handler->binary),
           toolkit_link(engine)});
    } else if (registered.state == LinkState::broken) {
      add(owner + " handler", {daemon_link(engine), registered});
    }
    // Compose's device reservations take the same way.
    const ChainLink hook = link_of("hook", engine.has_gpus_hook, "nvidia-container-runtime-hook");
    if (engine.kind == EngineKind::docker && hook.state != LinkState::unchecked)
      add("docker --gpus", {daemon_link(engine), hook, toolkit_link(engine)});
    const ChainLink spec = spec_link(owner);
    if (spec.state == LinkState::broken || (spec.state == LinkState::fine && has_usable_cdi(*node_, engine)))
      add(owner + " CDI", {daemon_link(engine), spec});
  }

  [[nodiscard]] ChainLink component_link(std::string name, ComponentKind kind, bool is_seen) const {
    const Component* component = find_component(**node_, kind);
    if (component == nullptr || is_seen) return link_of(std::move(name), is_seen, "");
    return link_of(std::move(name), component->state == ComponentState::running,
                   component->owner.is_pod() ? component->owner.label() : "slurmd");
  }

  void add_schedulers() {
    const Snapshot& snapshot = **node_;
    const bool plugin_runs = running_device_plugin(snapshot) != nullptr;
    if (uses_dra(snapshot)) {
      const ChainLink driver =
          component_link("dra-driver", ComponentKind::dra_driver, running_dra_driver(snapshot) != nullptr);
      const ChainLink registered =
          link("dra-driver", false, {"dra-driver-missing", "runtime-lacks-cdi-support"}, "");
      add("DRA claim", {registered.state == LinkState::broken ? registered : driver});
    }
    if (find_kubelet(*snapshot.services) != nullptr && (plugin_runs || !uses_dra(snapshot))) {
      add("device plugin",
          {component_link("plugin", ComponentKind::device_plugin, plugin_runs),
           link("kubelet", !snapshot.checkpoint->healthy_devices.empty(), {"inotify-exhausted"}, "")});
    }
    if (snapshot.slurm.known()) {
      add("slurm", {component_link("slurmd", ComponentKind::slurmd, false),
                    link("gres", snapshot.slurm->configured_gpus > 0, {"slurm-gres-mismatch"}, "")});
    }
  }

  void add_launchers() {
    const Launchers& launchers = *(*node_)->launchers;
    if (launchers.enroot) add("enroot", {link_of("hook", !launchers.enroot->nvidia_hook.empty(), "enroot")});
    if (launchers.apptainer) add("apptainer --nv", {link_of("libraries", true, "apptainer")});
    std::vector<ChainLink> guests;
    guests.reserve(launchers.lxc_guests.size());
    for (const LxcGuest& guest : launchers.lxc_guests)
      guests.push_back(link_of(guest.config, (*node_)->module->nodes.known(), guest.config));
    if (!guests.empty()) add("lxc", guests);
  }

  const Node* node_;
  std::vector<const Finding*> alarms_;
  Strings owners_ = {"enroot", "apptainer"};  // the subjects that name a runtime
  std::vector<Chain> chains_;
};

}  // namespace

const ChainLink& Chain::weakest() const { return *std::ranges::max_element(links, {}, &ChainLink::state); }

std::vector<Chain> trace_chains(const Node& node, const std::vector<Finding>& unranked) {
  return ChainTracer(node, unranked).trace();
}

}  // namespace gpunode
