#include "slurm/background_look.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/format.h"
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
  // slurmd waits for a hook's pipes to close, and then kills its process group.
  posix_spawn_file_actions_t files{};
  ::posix_spawn_file_actions_init(&files);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, "/proc/self/exe", &files, &attributes, pointers_to(words).data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail_errno("/proc/self/exe", error);
  return {};
}

Result<UniqueFd> become_background_look(const std::string& root) {
  ::syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
  Result<UniqueFd> lock =
      StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes)
          .and_then([](const StateDirectory& state) { return state.open_lock_file("slurm.lock"); });
  // Where there can be no lock, each look still ends by its timeout.
  if (!lock) return UniqueFd();
  if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) return fail("another look is under way", EBUSY);
  return lock;
}

}  // namespace gpunode
