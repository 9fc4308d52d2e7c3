#include "host/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/clock.h"
#include "base/format.h"

namespace gpunode {
namespace {

// The same on every architecture; glibc 2.28's headers lack it.
constexpr int kPidfdSendSignal = 424;

// A zombie has closed its files, however long its parent leaves it.
bool has_ended(const Host& host, const Process& process) {
  const std::string status = host.read(proc_path(process.pid, "status")).value_or("");
  const bool is_zombie =
      value_of(status, "State").value_or("").starts_with('Z') && value_of(status, "Threads") == "1";
  return is_zombie || !still_runs(host, process);
}

}  // namespace

Result<void> signal_process(const Host& host, const Process& process, int signal) {
  const Result<UniqueFd> directory = host.open_directory(fmt::format("/proc/{}", process.pid));
  if (!directory) return fail(directory.error());
  const std::string subject = fmt::format("cannot signal process {}", process.pid);
  if (!still_runs(host, process)) return fail_errno(subject, ESRCH);
  if (::syscall(kPidfdSendSignal, directory->get(), signal, nullptr, 0) != 0) return fail_errno(subject);
  return {};
}

Result<void> end_process(const Host& host, const Process& process) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const Result<void> sent = signal_process(host, process, signal);
    const Clock::time_point end = Clock::now() + std::chrono::seconds(5);
    while (sent && !has_ended(host, process) && Clock::now() < end)
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (has_ended(host, process)) return {};
    if (!sent) return fail(sent.error());
  }
  return fail(fmt::format("process {} has outlived SIGKILL, so it is stuck in the kernel", process.pid));
}

}  // namespace gpunode
