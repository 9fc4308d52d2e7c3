#include "slurm/background.h"

#include <sys/file.h>
#include <unistd.h>

#include <utility>

#include "base/format.h"
#include "base/process.h"
#include "base/state_directory.h"
#include "host/locks.h"

namespace gpunode {
namespace {

// Longer than a look that waits a silence out.
constexpr std::chrono::minutes kTimeForLooksToEnd{5};

Result<void> start_in_background(const SlurmRequest& request, Strings words) {
  words.insert(words.begin(), {"gpunode", "slurm"});
  words.insert(words.end(),
               {"--in-background", "--root=" + request.check.root, "--node=" + request.scontrol.node,
                fmt::format("--max-silence={}", request.max_silence.count())});
  if (request.scontrol.program.starts_with('/')) words.push_back("--scontrol=" + request.scontrol.program);
  if (request.policy) words.push_back("--policy=" + request.policy->file);
  if (!request.check.driver_root.empty()) words.push_back("--driver-root=" + request.check.driver_root);
  // slurmd waits for a hook's pipes to close, and then kills its process group. So this shares neither.
  return ChildProcess::start(
             {.program = kOwnProgram, .arguments = std::move(words), .group = ProcessGroup::own_session},
             {ChildProcess::kDevNull, ChildProcess::kDevNull, ChildProcess::kDevNull})
      .map([](const ChildProcess& /*left_running*/) {});
}

}  // namespace

Result<void> start_background_look(const SlurmRequest& request, Seconds timeout) {
  return start_in_background(request, {"health", fmt::format("--timeout={}", timeout.count())});
}

Result<void> start_background_repair(const SlurmRequest& request) {
  const SlurmRepairSettings& repair = request.repair;
  Strings steps;
  if (repair.rules.may_reset) steps.emplace_back("reset");
  if (repair.rules.may_reboot) steps.emplace_back("reboot");
  if (steps.empty()) steps.emplace_back("none");
  return start_in_background(
      request, {"repair", "--allow=" + join(steps, ","), "--max-nodes=" + to_text(repair.budget),
                fmt::format("--settle={}", repair.settle_seconds)});
}

Result<std::vector<UniqueFd>> take_hook_locks(const SlurmRequest& request) {
  if (request.in_background) close_descriptors_from(STDERR_FILENO + 1);
  std::vector<UniqueFd> locks;
  if (request.dry_run) return locks;
  const Result<StateDirectory> state =
      StateDirectory::open(request.check.root, ::geteuid(), StateDirectory::Create::yes);
  // Without a lock several scans may run at once, but each still ends by its timeout. A repair's steps need
  // the node's own lock too.
  const auto take = [&](const std::string& name, int kind, Clock::duration patience = {}) {
    Result<UniqueFd> file = state.and_then([&](const StateDirectory& in) { return in.open_lock_file(name); });
    if (!file) return true;
    const UniqueFd& lock = locks.emplace_back(std::move(*file));
    return kind == LOCK_EX ? lock_until(lock, Clock::now() + patience)
                           : ::flock(lock.get(), kind | LOCK_NB) == 0;
  };
  // A scan opens the devices, which would make a reset fail, and may write an outdated reason.
  if (request.hook == SlurmHook::repair) {
    if (!take("slurm-repair.lock", LOCK_EX)) return fail("another repair is under way", EBUSY);
    if (!take("slurm-node.lock", LOCK_EX, kTimeForLooksToEnd))
      return fail("`slurm health` or `slurm check` is still running", EBUSY);
    return locks;
  }
  if (request.in_background && !take("slurm.lock", LOCK_EX)) return fail("another look is under way", EBUSY);
  if (!take("slurm-node.lock", LOCK_SH)) return fail("a repair is under way", EBUSY);
  return locks;
}

}  // namespace gpunode
