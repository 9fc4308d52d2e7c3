#include "base/orphaned_worker.h"

#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <tuple>

#include "base/environment.h"
#include "base/process.h"
#include "base/stuck_marker.h"
#include "base/worker.h"

namespace gpunode {
namespace {

// The default of 8 MiB would count against a limit on the address space.
constexpr size_t kWatcherStackSize = size_t{256} << 10U;
constexpr unsigned kOrphanAlarmSeconds = 2;

// A copy from before the watcher starts, since a job may call setenv() while that thread reads `environ`.
const Strings& first_environment() {
  static const Strings copy = own_assignments();
  return copy;
}

void* wait_for_parent_death(void* /*unused*/) {
  // With no events asked for, poll() reports only that the pipe's reader has gone.
  pollfd replies{.fd = kWorkerReplyFd};
  while (::poll(&replies, 1, -1) <= 0) {
  }
  end_as_orphan();
}

}  // namespace

void watch_for_parent_death() {
  std::ignore = first_environment();
  pthread_attr_t attributes{};
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kWatcherStackSize);
  ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  // At the limit on threads, the worker can still do its job and must still not outlive its parent.
  if (::pthread_create(&thread, &attributes, wait_for_parent_death, nullptr) != 0)
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::pthread_attr_destroy(&attributes);
}

void end_as_orphan() {
  static std::atomic<bool> has_begun = false;
  if (!has_begun.exchange(true)) {
    // The alarm ends the worker if stop-orphan cannot be started.
    std::ignore = std::signal(SIGALRM, SIG_DFL);
    ::alarm(kOrphanAlarmSeconds);
    std::ignore = ChildProcess::start(
        {.program = kOwnProgram,
         .arguments = {"gpunode", std::string(kWorkerCommand), std::string(kStopOrphanJob)},
         .environment = first_environment()},
        {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, kWorkerReplyFd});
  }
  while (true) ::pause();
}

Error stop_orphan(const std::string& root, const std::string& exclusive_key) {
  // This process is in the worker's process group, so the worker's PID cannot be reused while it runs.
  const pid_t worker = ::getpgrp();
  if (worker != ::getppid()) return {.message = "this job is for a worker's own use"};
  if (!stop_process(worker, [&] { return !is_process_alive(worker); }))
    mark_stuck(root, exclusive_key, worker);
  // This also ends what the worker had started, such as journalctl.
  ::kill(-worker, SIGKILL);
  ::_exit(0);
}

}  // namespace gpunode
