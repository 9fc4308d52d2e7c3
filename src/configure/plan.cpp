#include "configure/plan.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "configure/backup.h"
#include "configure/node_files.h"
#include "configure/planners.h"
#include "configure/revert.h"
#include "configure/target.h"
#include "runtimes/engine_configs.h"
#include "runtimes/engine_state.h"

namespace gpunode {
namespace {

Syntax syntax_for(const Engine& engine, const std::string& path) {
  return engine.kind == EngineKind::docker ? Syntax::json : syntax_of(path, Syntax::toml);
}

Result<void> plan_handler(const Host& host, const ConfigureRequest& request, Plan& plan) {
  const Engine& engine = plan.engine;
  if (request.adds_handler) choose_binary(host, request, plan);
  for (const ConfigFile& file : engine.unread_files) {
    if (file.path == request.config && !engine.pid)
      plan.warnings.push_back(fmt::format("The {} that runs here does not read {}.", engine.kind, file.path));
  }
  if (engine.kind == EngineKind::docker) return plan_docker(host, request, plan);
  if (engine.kind == EngineKind::crio) return plan_crio(host, request, plan);
  if (engine.flavour == Flavour::k3s || engine.flavour == Flavour::rke2 || request.config.ends_with(".tmpl"))
    return plan_rancher(host, request, plan);
  if (engine.flavour == Flavour::talos)
    return fail(
        "Talos writes containerd's configuration itself; add the handler in the machine configuration");
  if (engine.flavour == Flavour::k0s &&
      contains(host.read(engine.config_path).value_or(""), "k0s_managed=true")) {
    return fail(
        fmt::format("{}: k0s writes this file anew; name a drop-in with --config "
                    "/etc/k0s/containerd.d/nvidia.toml",
                    engine.config_path));
  }
  return plan_containerd(host, request, plan);
}

// An edit can mend a configuration, so what counts is the result.
std::string hazard_after(const Host& host, const ConfigureRequest& request, const Plan& plan) {
  Engine engine = plan.engine;
  if (engine.generates_config()) return {};
  if (engine.kind == EngineKind::containerd) {
    EditedFiles edited;
    for (const FileEdit& edit : plan.edits) edited[edit.path] = edit.after;
    engine.config = read_containerd_config(host, engine.config_path, engine.version, edited);
  } else if (request.undoes || request.as_default || engine.config.default_handler == request.name) {
    const EngineConfig& config = engine.config;
    // The plan sets the default runtime, or defines it.
    if (config.find_handler(config.default_handler) == nullptr &&
        !has({"runc", "crun"}, config.default_handler))
      return {};
  }
  return restart_hazard(engine);
}

struct Write {
  FileEdit edit;
  Readers readers;
};

void add_backup_writes(const Plan& plan, const FileEdit& stored, const FileEdit& wanted,
                       std::vector<Write>& writes) {
  for (FileEdit& file : backup_files(plan.backup_directory, stored, wanted))
    writes.push_back({std::move(file), Readers::owner});
}

// A backup is on disk before its file changes, and goes only after the file is restored.
std::vector<Write> writes_of(const Plan& plan, const std::vector<FileEdit>& backups) {
  std::vector<Write> writes;
  for (const FileEdit& edit : plan.edits) {
    if (!plan.undoes) {
      const auto earlier = std::ranges::find(backups, edit.path, &FileEdit::path);
      const FileEdit stored = earlier != backups.end() ? *earlier : FileEdit{.path = edit.path};
      // One undo takes back all runs.
      const std::optional<std::string> original =
          stored.after ? revert(stored, edit.before, syntax_for(plan.engine, edit.path)).value_or(edit.before)
                       : edit.before;
      add_backup_writes(plan, stored, {edit.path, original, edit.after}, writes);
    }
    writes.push_back({edit, Readers::everyone});
  }
  for (const FileEdit& stored : backups) {
    if (plan.undoes) add_backup_writes(plan, stored, {.path = stored.path}, writes);
  }
  return writes;
}

Result<void> write_all_or_none(const Host& host, const std::vector<Write>& writes) {
  for (size_t done = 0; done < writes.size(); ++done) {
    Result<void> written =
        put_file(host, writes[done].edit.path, writes[done].edit.after, writes[done].readers);
    if (written) continue;
    // If even this fails, the backup of that file has to stay.
    while (done > 0 && put_file(host, writes[done - 1].edit.path, writes[done - 1].edit.before,
                                writes[done - 1].readers)) {
      --done;
    }
    return written;
  }
  return {};
}

}  // namespace

bool Plan::needs_restart() const {
  if (!edits.empty()) return true;
  const auto is_newer = [&](const ConfigFile& file) {
    return file.names_nvidia && changed_since_start(engine, file);
  };
  // A distribution's template is among the unread files.
  return !undoes && engine.pid &&
         (std::ranges::any_of(engine.config.files, is_newer) ||
          (engine.generates_config() && std::ranges::any_of(engine.unread_files, is_newer)));
}

Result<void> add_edits(const std::vector<Document>& documents, Plan& plan) {
  for (const Document& document : documents) {
    Result<FileEdit> edit = document.edit();
    if (!edit) return fail(edit.error());
    if (edit->before != edit->after) plan.edits.push_back(std::move(*edit));
  }
  return {};
}

Result<void> plan_undo(const Host& host, Plan& plan) {
  const Result<std::vector<FileEdit>> backups = read_backups(host, plan.backup_directory);
  if (!backups) return fail(backups.error());
  if (backups->empty()) plan.notes.push_back(fmt::format("There is no backup in {}.", plan.backup_directory));
  for (const FileEdit& made : *backups) {
    const Result<std::optional<std::string>> current = read_if_present(host, made.path);
    if (!current) return fail(current.error());
    const Result<std::optional<std::string>> restored =
        revert(made, *current, syntax_for(plan.engine, made.path));
    if (!restored) return fail_in(made.path, restored.error());
    if (*restored == *current) continue;
    plan.edits.push_back({made.path, *current, *restored});
    if (*restored != made.before) plan.notes.push_back(made.path + " was edited since; those edits stay.");
  }
  return {};
}

Result<Plan> plan_configuration(const Host& host, const ConfigureRequest& request) {
  Result<Engine> engine = find_target(host, request);
  if (!engine) return fail(engine.error());
  Plan plan{.engine = std::move(*engine), .undoes = request.undoes};
  plan.backup_directory = backup_directory_of(host, plan.engine.config_path);
  const Result<void> planned = request.undoes ? plan_undo(host, plan) : plan_handler(host, request, plan);
  if (!planned) return fail(planned.error());
  plan.restart_hazard = hazard_after(host, request, plan);
  if (!plan.restart_hazard.empty())
    plan.warnings.push_back(fmt::format("{} would refuse {}.", plan.engine.label(), plan.restart_hazard));
  return plan;
}

Result<void> carry_out(const Host& host, const Plan& plan) {
  if (!plan.changes_anything() && !plan.undoes) return {};
  for (const FileEdit& edit : plan.edits) {
    const Result<std::optional<std::string>> current = read_if_present(host, edit.path);
    if (!current) return fail(current.error());
    if (*current != edit.before) return fail(edit.path + ": it changed meanwhile; run this again", EAGAIN);
  }
  const Result<std::vector<FileEdit>> backups = read_backups(host, plan.backup_directory);
  if (!backups) return fail(backups.error());
  Result<void> done = plan.link ? put_link(host, plan.link->path, plan.link->target) : Result<void>();
  if (done) done = write_all_or_none(host, writes_of(plan, *backups));
  remove_directory_if_empty(host, plan.backup_directory);
  return done;
}

Result<Plan> configure_runtime(const Host& host, const ConfigureRequest& request, bool dry_run) {
  Result<Plan> plan = plan_configuration(host, request);
  // Only a run that will write takes the lock. It then plans again, from files that cannot change.
  // Planning can also fail because another run is half way through its writes.
  const bool writes = !dry_run && (plan ? plan->changes_anything() || plan->undoes : may_be_locked(host));
  const Result<UniqueFd> lock = writes ? lock_node(host) : UniqueFd();
  if (!lock) return fail(lock.error());
  if (writes) plan = plan_configuration(host, request);
  if (plan && !plan->engine.pid && !request.undoes) {
    plan->warnings.push_back(fmt::format(
        "no {} daemon runs on this node; check that --runtime names the right one", plan->engine.label()));
  }
  if (!plan || dry_run) return plan;
  if (const Result<void> done = carry_out(host, *plan); !done) return fail(done.error());
  return plan;
}

}  // namespace gpunode
