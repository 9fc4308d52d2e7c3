#include "cleanup/node_cleanup.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "cleanup/node_object.h"
#include "cleanup/removal.h"
#include "configure/backup.h"
#include "configure/handler_access.h"
#include "diagnose/advice.h"
#include "host/write.h"
#include "mps/daemons.h"
#include "net/unix_socket.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

constexpr std::string_view kAgentsVendor = "k8s.device-plugin.nvidia.com/";
// Once the handler is out of a runtime's files, this says that its daemon and containers may still run it. It
// holds the PID of a daemon that has it as the default.
constexpr const char* kHandlerMarker = "/run/gpunode/handler-removed";

// The agent's specs, and any other whose hook is the program that is about to go. NVIDIA's plugin uses the
// same names as the agent.
std::vector<CdiSpec> specs_to_remove(const Host& host, const Snapshot& snapshot,
                                     const CleanupRequest& request) {
  const auto is_named_as_agents = [](const CdiSpec& spec) { return spec.kind.starts_with(kAgentsVendor); };
  const bool has_served = std::ranges::any_of(*snapshot.cdi_specs, [&](const CdiSpec& spec) {
    return is_named_as_agents(spec) && spec.runs_gpunode;
  });
  std::vector<CdiSpec> specs;
  std::ranges::copy_if(*snapshot.cdi_specs, std::back_inserter(specs), [&](const CdiSpec& spec) {
    if (is_named_as_agents(spec)) return has_served;
    return spec.runs_gpunode && !request.keeps_installation &&
           contains(host.read(spec.path, 16 * kMebibyte).value_or(""),
                    join_path(request.directory, "gpunode"));
  });
  return specs;
}

NodeChange undoing(const Host& host, const Plan& plan, const std::string& file) {
  if (!host.exists(plan.backup_directory)) return {};
  return {.summary = fmt::format("Undo gpunode's edit of {}.", file),
          .apply = [&host, plan] { return carry_out(host, plan); }};
}

class NodeCleaner {
 public:
  NodeCleaner(const Host& host, const Snapshot& snapshot, const CleanupRequest& request)
      : host_(&host),
        snapshot_(&snapshot),
        request_(&request),
        specs_(specs_to_remove(host, snapshot, request)),
        executor_(host, request.executor) {}

  Strings run() {
    Strings obstacles = find_unknowns();
    if (obstacles.empty()) obstacles = find_users();
    if (has_abandoned_mps())
      obstacles.emplace_back("a GPU is still in the compute mode of MPS: run `gpunode mps --stop` first");
    if (const std::string daemon = find_daemon(); !daemon.empty()) {
      // The chart's hook asks before it stops the agents.
      if (request_->executor.dry_run) request_->print(fmt::format("First stop {}.", daemon));
      if (!request_->executor.dry_run) obstacles.push_back(fmt::format("{} still runs", daemon));
    }
    if (!obstacles.empty()) return obstacles;

    if (!request_->node_name.empty()) {
      step(action::Remove{"node/" + request_->node_name}, [&](ChangeUse /*use*/) {
        return find_node_object_change(request_->kubeconfig, request_->node_name);
      });
    }
    remove_agents_files();
    if (!request_->keeps_installation) remove_installation();
    if (problems_.empty() && !has_changes_) request_->print("There is nothing to remove.");
    return problems_;
  }

 private:
  [[nodiscard]] Strings find_unknowns() const {
    Strings reasons;
    const auto require = [&](const auto& fact) {
      if (fact.is_unreadable()) add_once(reasons, fact.reason());
    };
    require(snapshot_->checkpoint);
    require(snapshot_->containers);
    require(snapshot_->engines);
    require(snapshot_->services);
    require(snapshot_->cdi_specs);
    for (const Gap& gap : snapshot_->gaps) {
      if (gap.area == "containers") add_once(reasons, gap.reason);
    }
    for (std::string& reason : reasons) reason.insert(0, "cannot tell whether a pod needs gpunode: ");
    return reasons;
  }

  [[nodiscard]] bool runs_our_program(const Handler* handler) const {
    return handler != nullptr && parent_of(handler->binary) == request_->directory &&
           base_name(handler->binary).starts_with("gpunode");
  }
  [[nodiscard]] bool has_our_handler(const Engine& engine) const {
    return std::ranges::any_of(engine.config.handlers,
                               [&](const Handler& one) { return runs_our_program(&one); });
  }
  [[nodiscard]] bool was_edited(const std::string& config) const {
    return host_->exists(backup_directory_of(*host_, config));
  }

  // The kubelet replays an allocation whenever a container restarts.
  [[nodiscard]] Strings find_users() const {
    const bool serves_pods = !specs_.empty() || was_edited(kToolkitConfigPath) ||
                             std::ranges::any_of(*snapshot_->engines, [&](const Engine& engine) {
                               return has_our_handler(engine);
                             });
    const auto is_in_spec = [&](const std::string& device) {
      return std::ranges::count(specs_, cut(device, "=").first, &CdiSpec::kind) != 0;
    };
    Strings users;
    for (const ExaminedContainer& examined : *snapshot_->containers) {
      const Container& container = examined.container;
      const bool has_gpu = (serves_pods && container.owner.is_pod() && !container.allocated.empty()) ||
                           std::ranges::any_of(container.cdi_devices, is_in_spec);
      if (has_gpu && (container.pid || container.sandbox_started))
        add_once(users, container.owner.label() + " still has a GPU through gpunode");
    }
    const auto claims = read_prepared_claims(*host_);
    if (!claims) return {"cannot tell whether a pod needs gpunode: " + claims.error().message};
    for (const PreparedClaim& claim : *claims)
      users.push_back(fmt::format("the claim {}/{} is still prepared", claim.claim_namespace, claim.name));
    return users;
  }

  // After a killed `gpunode mps`, its files are the only record of the modes to restore.
  [[nodiscard]] bool has_abandoned_mps() const {
    const Result<MpsDaemons> mps = read_mps_daemons(*host_);
    return mps && !mps->is_supervised && std::ranges::any_of(mps->daemons, [](const MpsDaemon& daemon) {
             return daemon.status && !daemon.status->earlier_modes.empty();
           });
  }

  // One that would write its files again; "" if none runs.
  [[nodiscard]] std::string find_daemon() const {
    if (const Process* agent = find_service(*snapshot_->services, kAgentProcess))
      return fmt::format("the agent (process {})", agent->pid);
    if (request_->keeps_installation) return {};
    if (const Result<MpsDaemons> mps = read_mps_daemons(*host_); mps && mps->is_supervised)
      return "`gpunode mps`";
    for (const std::string& socket : host_->glob("/run/gpunode/daemon-*.sock")) {
      if (const std::optional<int> pid = listener_at(*host_, socket))
        return fmt::format("gpunode's daemon (process {})", *pid);
    }
    return {};
  }

  // No step follows one that failed, so the program stays for as long as something may name it.
  void step(const Action& action, const ChangeFinder& find_change) {
    if (!problems_.empty()) return;
    const StepOutcome outcome = executor_.run(action, find_change);
    if (!outcome.error.empty()) return problems_.push_back(outcome.error);
    if (outcome.status == StepStatus::unchanged) return;
    has_changes_ = true;
    request_->print((outcome.status == StepStatus::made ? "done: " : "would: ") + outcome.summary);
  }

  void remove(const std::string& what, const Strings& paths, const Strings& if_empty = {}) {
    step(action::Remove{what}, [&](ChangeUse /*use*/) { return find_removal(*host_, paths, if_empty); });
  }

  void remove_agents_files() {
    Strings specs;
    for (const CdiSpec& spec : specs_) specs.push_back(spec.path);
    remove("cdi-specs", specs);
    // An agent that was killed has left them.
    const std::string plugin = join_path(request_->kubelet_root, "plugins/gpu.nvidia.com");
    Strings sockets = host_->glob("/var/lib/kubelet/device-plugins/nvidia*.sock");
    sockets.insert(sockets.end(),
                   {join_path(request_->kubelet_root, "plugins_registry/gpu.nvidia.com-reg.sock"),
                    plugin + "/dra.sock"});
    std::erase_if(sockets, [&](const std::string& path) { return listener_at(*host_, path).has_value(); });
    remove("sockets", sockets, {plugin});
  }

  void undo_edit(const Engine& engine) {
    const bool is_edited = was_edited(engine.config_path);
    if (has_our_handler(engine) && !is_edited && !engine.generates_config()) {
      return problems_.push_back(
          fmt::format("{} has a handler in {} that gpunode did not add: remove it first", engine.config_path,
                      request_->directory));
    }
    if (has_our_handler(engine) && !request_->executor.dry_run && problems_.empty()) {
      const bool is_default = runs_our_program(engine.config.find_handler(engine.config.default_handler));
      const Result<void> marked =
          replace_file(*host_, kHandlerMarker, is_default && engine.pid ? std::to_string(*engine.pid) : "");
      if (!marked) problems_.push_back(marked.error().message);
    }
    if (!is_edited) return;
    step(configure_action(engine, action::RuntimeEdit::undo), [&](ChangeUse /*use*/) {
      return plan_configuration(*host_,
                                {.runtime = engine.kind, .config = engine.config_path, .undoes = true})
          .map([&](const Plan& plan) { return undoing(*host_, plan, engine.config_path); });
    });
  }

  // A runtime runs a container's handler to stop it too, so removing the program would strand the container.
  void require_handler_unused(const Engine& engine) {
    if (!engine.pid || !problems_.empty() || !host_->exists(kHandlerMarker)) return;
    const bool is_default = host_->value(kHandlerMarker) == std::to_string(*engine.pid);
    if (!is_default && !engine.nvidia_handler_last_used) return;
    const std::string first = is_default ? fmt::format("Restart {} and drain the node", engine.label())
                                         : "End the pods that were started through it";
    problems_.push_back(fmt::format("{} stays, since {} still uses its handler. {}, then clean up again",
                                    request_->directory, engine.label(), first));
  }

  void remove_installation() {
    for (const Engine& engine : *snapshot_->engines) {
      if (engine.serves_kubernetes || has_our_handler(engine) || engine.kind == EngineKind::containerd)
        undo_edit(engine);
    }
    if (!request_->executor.dry_run) {
      for (const Engine& engine : *snapshot_->engines) require_handler_unused(engine);
    }
    // Not earlier: this opens a handler that is still in use.
    step(action::ConfigureRuntime{.runtime = "nvidia-container-runtime", .edit = action::RuntimeEdit::undo},
         [&](ChangeUse /*use*/) {
           return plan_handler_access_undo(*host_).map(
               [&](const Plan& plan) { return undoing(*host_, plan, kToolkitConfigPath); });
         });
    const std::string& directory = request_->directory;
    Strings emptied = {parent_of(kToolkitConfigPath)};
    // A directory of another name, such as /usr/local/bin, was not made for gpunode.
    for (std::string each = directory; contains(each, "gpunode"); each = parent_of(each))
      emptied.push_back(each);
    // A package has these files beside its program, and `prepare` has none.
    if (!host_->exists(join_path(parent_of(directory), "share/gpunode")))
      remove("program", {join_path(directory, "gpunode-runtime"), join_path(directory, "gpunode")}, emptied);
    remove("state", {"/dev/shm/gpunode-mps", "/var/lib/gpunode", "/run/gpunode"});
  }

  const Host* host_;
  const Snapshot* snapshot_;
  const CleanupRequest* request_;
  std::vector<CdiSpec> specs_;
  Executor executor_;
  Strings problems_;
  bool has_changes_ = false;
};

}  // namespace

Strings clean_up_node(const Host& host, const Snapshot& snapshot, const CleanupRequest& request) {
  return NodeCleaner(host, snapshot, request).run();
}

}  // namespace gpunode
