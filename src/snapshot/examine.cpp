#include "snapshot/examine.h"

#include <algorithm>
#include <span>

#include "base/format.h"
#include "base/parallel.h"
#include "knowledge/signatures.h"
#include "runtimes/owner_lookup.h"
#include "snapshot/target.h"

namespace gpunode {
namespace {

constexpr size_t kLogTailSize = 16384;

void add_errors(std::string_view text, const std::string& source, std::vector<LoggedError>& errors) {
  if (text.empty()) return;  // avoids loading the signatures, which happens on first use
  for (SignatureMatch& match : match_signatures(text)) {
    errors.push_back({.source = source,
                      .text = std::move(match.text),
                      .causes = std::move(match.causes),
                      .decisive = match.decisive,
                      .telling = match.telling});
  }
}

// The last lines of the newest log that has any.
std::pair<std::string, std::string> read_last_lines(const Host& host, std::span<const std::string> paths,
                                                    Gaps& gaps) {
  for (const std::string& path : paths) {
    Result<std::string> tail = host.read_tail(path, kLogTailSize);
    if (!tail && !tail.error().is_absence())
      gaps.push_back({.area = "container-log", .reason = tail.error().message});
    if (tail && !tail->empty()) return {path, std::move(*tail)};
  }
  return {};
}

void read_errors(const Host& host, ExaminedContainer& examined, bool named, Gaps& gaps) {
  const Container& container = examined.container;
  add_errors(container.start_error, "its start error", examined.errors);
  std::span<const std::string> logs = container.log_files;
  const bool has_crashed = examined.view.is_absent() || (container.just_restarted && logs.size() > 1);
  if (logs.empty() || (!has_crashed && !named && examined.view->denied_nodes.known())) return;
  if (!examined.view.is_absent()) logs = has_crashed ? logs.subspan(1) : logs.first(1);
  const auto [path, text] = read_last_lines(host, logs, gaps);
  // A running program's log has errors from which it recovered long ago. Only the loss of its devices is
  // permanent.
  constexpr std::string_view kLostDevices = "Failed to initialize NVML: Unknown Error";
  if (has_crashed || (named && !examined.view->holds_gpu)) {
    add_errors(text, path, examined.errors);
  } else if (contains(text, kLostDevices)) {
    add_errors(kLostDevices, path, examined.errors);
  }
}

ExaminedContainer examine(const Host& host, const Container& container, const Target& target, Gaps& gaps) {
  ExaminedContainer examined{.container = container, .view = Fact<ContainerView>::absent()};
  if (container.pid) {
    const int pid = target.pid ? *target.pid : find_gpu_process(host, *container.pid);
    examined.view = view_process(host, pid, examined.container.environment, target.is_named());
  }
  read_errors(host, examined, target.is_named(), gaps);
  return examined;
}

// The container that the process is in. For any other process, only the owner that its cgroup shows.
Container container_of(const Host& host, const System& system, const Process& process,
                       const std::vector<Container>& containers) {
  Container own = OwnerLookup(host).find(process);
  for (const Container& listed : containers) {
    const bool same_id =
        !own.owner.container_id.empty() && listed.owner.container_id == own.owner.container_id;
    const bool same_job =
        listed.owner.engine == EngineKind::enroot && listed.owner.slurm_job == own.owner.slurm_job;
    if (listed.pid && (same_id || same_job || listed.pid == process.pid)) return listed;
  }
  own.pid = process.pid;
  own.started = process.started(system.boot_time);
  return own;
}

Result<std::vector<ExaminedContainer>> examine_target(const Host& host, const System& system,
                                                      const std::vector<Container>& containers,
                                                      const Target& target, Gaps& gaps) {
  std::vector<ExaminedContainer> examined;
  if (target.pid) {
    const Result<Process> process = read_process(host, *target.pid);
    if (!process && process.error().is_absence())
      return fail(fmt::format("no process has the PID {}", *target.pid), ENOENT);
    if (!process) return fail(process.error().message, EACCES);
    examined.push_back(
        examine(host, container_of(host, system, *process, containers), {.pid = process->pid}, gaps));
    return examined;
  }
  const auto indexes = select_target(target, containers);
  const auto hidden = std::ranges::find(gaps, "containers", &Gap::area);
  if (!indexes && indexes.error().is_absence() && hidden != gaps.end()) {
    return fail(fmt::format("{}{} was not found, and some containers could not be listed: {}", target.pod,
                            target.container, hidden->reason),
                EACCES);
  }
  if (!indexes) return fail(indexes.error());
  for (const size_t at : *indexes) examined.push_back(examine(host, containers[at], target, gaps));
  return examined;
}

ExaminedContainer examine_self(const Host& host, const System& system, Gaps& gaps) {
  // Seen from outside, a container's /proc has no "self", so use its first process.
  const int pid = system.foreign_root ? 1 : own_pid(host).value_or(1);
  ExaminedContainer examined = examine(host, {.pid = pid}, {.pid = pid}, gaps);
  examined.is_self = true;
  return examined;
}

}  // namespace

std::vector<ExaminedContainer> examine_containers(const Host& host, const System& system,
                                                  const std::vector<Container>& containers, bool inside,
                                                  Target& target, Gaps& gaps) {
  if (target.is_named()) {
    Result<std::vector<ExaminedContainer>> named = examine_target(host, system, containers, target, gaps);
    if (named) return std::move(*named);
    target.problem = named.error().message;
    target.not_found = !named.error().is_denial();
    return {};
  }
  std::vector<const Container*> chosen;
  for (const Container& container : containers) {
    const bool is_down = !container.pid && component_kind_of(container.owner.pod_name);
    if (!container.is_sandbox && (container.wants_gpu || is_down)) chosen.push_back(&container);
  }
  std::vector<ExaminedContainer> examined(chosen.size());
  std::vector<Gaps> gaps_of(chosen.size());
  in_parallel(chosen.size(), [&](size_t first, size_t last) {
    for (size_t at = first; at < last; ++at) examined[at] = examine(host, *chosen[at], target, gaps_of[at]);
  });
  for (const Gaps& more : gaps_of) gaps.insert(gaps.end(), more.begin(), more.end());
  if (inside) examined.push_back(examine_self(host, system, gaps));
  return examined;
}

}  // namespace gpunode
