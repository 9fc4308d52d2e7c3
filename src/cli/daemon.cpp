#include "cli/daemon.h"

#include <malloc.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/file.h"
#include "base/signals.h"
#include "cli/daemon_log.h"
#include "cli/observe.h"
#include "cli/terminal.h"

namespace gpunode {
namespace {

constexpr std::string_view kUsualCountersTwin = "/etc/dcgm-exporter/dcp-metrics-included.csv";
// A script that dies after SIGUSR1 must not leave the node unwatched.
constexpr unsigned kLongestReleaseSeconds = 600;

Result<Counters> load_counters(const std::string& file) {
  if (file.empty()) return Counters{.rows = default_counters()};
  const Result<std::string> bytes = read_input(file, kMebibyte);
  // Manifests name these two because dcgm-exporter's image brings them along.
  if (!bytes && bytes.error().is_absence() && (file == kUsualCounters || file == kUsualCountersTwin))
    return load_counters("");
  return bytes.and_then([&](const std::string& text) { return parse_counters(text, file); });
}

Milliseconds in_milliseconds(double seconds) {
  return std::chrono::round<Milliseconds>(std::chrono::duration<double>(seconds));
}

void serve_until_stopped(HttpServer& server, const UniqueFd& signals, Exporter& exporter) {
  while (true) {
    server.serve_until_readable(signals.get());
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) < 0 || signal.ssi_signo == SIGHUP) continue;
    if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT) return;
    exporter.set_released(signal.ssi_signo == SIGUSR1);
    ::alarm(signal.ssi_signo == SIGUSR1 ? kLongestReleaseSeconds : 0);
  }
}

// A thread that is stuck on a dead mount must not keep the process from ending.
void limit_time_to_stop() {
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::seconds(5));
    ::_exit(kExitFine);
  }).detach();
}

}  // namespace

Result<MetricsSettings> settle_metrics(const MetricsOptions& options) {
  if (options.systemd_socket) return fail("--web-systemd-socket: gpunode opens its own socket; use --listen");
  if (const Result<void> root = check_root(options.node); !root) return fail(root.error());
  Result<Counters> counters = load_counters(options.collectors);
  if (!counters) return fail(counters.error());
  MetricsSettings settings = options.settings;
  settings.root = options.node.root;
  settings.driver_root = options.node.driver_root;
  settings.counters = std::move(counters->rows);
  settings.timeout = options.node.timeout();
  settings.findings_interval = in_milliseconds(options.findings_seconds);
  settings.hold_devices = !options.no_hold;
  settings.log = options.log_format == "json" ? log_json : log_text;
  for (const std::string& warning : counters->warnings) settings.log(warning);
  for (const std::string& flag : options.ignored) settings.log(flag + " has no effect in gpunode");
  if (options.ignored_switch) settings.log("the switches for DCGM have no effect in gpunode");
  if (options.pod_labels)
    settings.log("--kubernetes-enable-pod-labels has no effect: gpunode does not ask the API server");
  return settings;
}

int run_daemon(const MetricsSettings& settings, const ListenAddress& address,
               const std::function<void(Exporter&, const Serve&)>& life) {
  // An arena for each thread would keep freed memory apart, and resident.
  ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread yet
  Result<Listener> listener = listen_on(address);
  if (!listener) return print_error(listener.error().message, kExitUsage);
  const UniqueFd signals = catch_signals({SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM});
  if (!signals) return print_error(fail_errno("cannot watch for signals").value().message, kExitUnknown);
  settings.log("listening on " + listener->address.text());
  Exporter exporter(settings);
  life(exporter, [&](const HttpHandler& handler) {
    HttpServer server(std::move(listener->socket), handler);
    serve_until_stopped(server, signals, exporter);
    limit_time_to_stop();
  });
  return kExitFine;
}

}  // namespace gpunode
