#include "daemon/daemon.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <optional>
#include <thread>

#include "base/log.h"
#include "base/signals.h"
#include "daemon/device_release.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeToStop{5};

void serve_until_signalled(HttpServer& server, const UniqueFd& signals, Lifecycle& lifecycle) {
  while (true) {
    server.serve_until_readable(signals.get());
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) < 0 || signal.ssi_signo == SIGHUP) continue;
    if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT) return;
    release_for(lifecycle, signal.ssi_signo == SIGUSR1 ? kLongestRelease : Seconds());
  }
}

// A thread that is stuck on a dead mount must not keep the process from ending.
void limit_time_to_stop() {
  std::thread([] {
    std::this_thread::sleep_for(kTimeToStop);
    ::_exit(0);
  }).detach();
}

}  // namespace

Result<void> run_daemon(const std::string& root, const ListenAddress& address,
                        const std::function<void(Lifecycle&, const ServeUntilStopped&)>& body) {
  // An arena for each thread would keep freed memory apart, and resident.
  ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread yet
  Result<Listener> listener = listen_on(address);
  if (!listener) return fail(listener.error());
  const UniqueFd signals = catch_signals({SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM});
  if (!signals) return fail_errno("cannot watch for signals");
  log_line("listening on " + listener->address.text());

  Lifecycle lifecycle;
  std::optional<ReleaseServer> releases;
  if (!root.empty()) releases.emplace(root, lifecycle);
  body(lifecycle, [&](const HttpHandler& handler) {
    HttpServer server(std::move(listener->socket), handler);
    serve_until_signalled(server, signals, lifecycle);
    limit_time_to_stop();
    lifecycle.stop();
  });
  flush_log();
  return {};
}

}  // namespace gpunode
