#include "slurm/background_look.h"

#include <sys/file.h>
#include <unistd.h>

#include <utility>

#include "base/format.h"
#include "base/process.h"
#include "base/state_directory.h"

namespace gpunode {

Result<void> start_background_look(const SlurmRequest& request, Seconds timeout) {
  Strings words = {"gpunode",
                   "slurm",
                   "health",
                   "--in-background",
                   "--root=" + request.check.root,
                   "--node=" + request.scontrol.node,
                   fmt::format("--timeout={}", timeout.count()),
                   fmt::format("--max-silence={}", request.max_silence.count())};
  if (request.scontrol.program.starts_with('/')) words.push_back("--scontrol=" + request.scontrol.program);
  if (request.policy) words.push_back("--policy=" + request.policy->file);
  if (!request.check.driver_root.empty()) words.push_back("--driver-root=" + request.check.driver_root);
  // slurmd waits for a hook's pipes to close, and then kills its process group. So the scan shares neither.
  return ChildProcess::start(
             {.program = kOwnProgram, .arguments = std::move(words), .group = ProcessGroup::own_session},
             {ChildProcess::kDevNull, ChildProcess::kDevNull, ChildProcess::kDevNull})
      .map([](const ChildProcess& /*left_running*/) {});
}

Result<UniqueFd> become_background_look(const std::string& root) {
  close_descriptors_from(STDERR_FILENO + 1);
  Result<UniqueFd> lock =
      StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes)
          .and_then([](const StateDirectory& state) { return state.open_lock_file("slurm.lock"); });
  // Without the lock several scans may run at once, but each still ends by its timeout.
  if (!lock) return UniqueFd();
  if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) return fail("another look is under way", EBUSY);
  return lock;
}

}  // namespace gpunode
