#include "slurm/job_leftovers.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "diagnose/usage.h"
#include "host/signals.h"
#include "remedy/executor.h"

namespace gpunode {
namespace {

// For the last process to end, and for the look that follows.
constexpr Seconds kKeptAfterEnding{20};

// The job's number comes from the process's environment, which anyone can set. Its user cannot be forged.
bool is_jobs_own(const GpuUser& user, const SlurmRequest& request) {
  return user.owner.slurm_job == request.check.own_slurm_job && request.job_uid == user.process.uid;
}

}  // namespace

std::string end_job_leftovers(HookScan& scan) {
  const SlurmRequest& request = scan.request;
  const Result<Host> host = Host::open(request.check.root);
  if (!host) return "; " + host.error().message;
  Executor executor(*host, {.dry_run = request.dry_run,
                            .time_limit = std::max(scan.time_left() - kKeptAfterEnding, Seconds(1))});
  std::string text;
  std::set<int> tried;
  for (const Orphan& orphan : find_orphans(find_usage(scan.evidence.snapshot))) {
    const Process& process = orphan.user->process;
    if (!is_jobs_own(*orphan.user, request) || !tried.insert(process.pid).second) continue;
    const std::string name =
        fmt::format("{} (pid {}, user {})", process.name, process.pid, orphan.user->user);
    const auto change = [&](ChangeUse /*use*/) {
      return NodeChange{.summary = fmt::format("End {}.", name),
                        .apply = [&] { return end_process(*host, process); }};
    };
    const StepOutcome ended = executor.run(action::EndProcess{std::to_string(process.pid)}, change,
                                           {std::string(kLeftoverFinding)});
    text += !ended.error.empty() ? fmt::format("; {} was not ended: {}", name, ended.error)
                                 : fmt::format("; {} {}", request.dry_run ? "would end" : "ended", name);
  }
  if (!tried.empty() && !request.dry_run) scan.look();
  return text;
}

}  // namespace gpunode
