#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "agent/device_plugin/plugin_server.h"
#include "agent/fault_listener.h"
#include "agent/node_status/event_deduplicator.h"
#include "agent/node_status/reporter.h"
#include "agent/repairer.h"
#include "daemon/lifecycle.h"
#include "metrics/exporter.h"

namespace gpunode {

struct AgentSettings {
  std::string root, driver_root, node_name, hook_path;
  std::optional<Seconds> timeout;
  std::optional<Policy> policy;
  Milliseconds scan_interval{300'000};
  Seconds max_silence = kSilenceToActOn;
  PluginConfig plugin;
  std::optional<std::string> kubeconfig;  // "" for the pod's service account; none for no API server
  bool watch_only = false;
  bool may_reset = false, may_reboot = false;  // once the controller grants it
  Strings repair_flags;                        // for `gpunode repair`
};

// Scans the node whenever something on it changes, and gives the result to the kubelet, the API server and
// the exporter. It works in threads of its own until the daemon stops.
class Agent {
 public:
  Agent(AgentSettings settings, Host host, Lifecycle& lifecycle, Exporter& exporter);

  [[nodiscard]] bool has_scanned() const { return has_scanned_; }
  // The series that the agent adds to the exporter's. It does not wait for a scan.
  [[nodiscard]] std::string own_series() const;

 private:
  void keep_scanning();
  void keep_listening();
  void keep_watching_files();
  void ask_for_scan();
  ScanRequest next_request();
  // Returns whether all is well, so that the next scan can wait for the usual interval.
  bool apply_scan(Result<NodeScan> scan);
  void apply_messages(const KernelLog& events);
  // These need the mutex held.
  [[nodiscard]] bool calls_for_scan(const KernelEvent& one) const;
  void publish_series(const Notices& notices);
  void publish(const Strings& recovered);

  AgentSettings settings_;
  Host host_;
  Lifecycle* lifecycle_;
  Exporter* exporter_;
  FaultListener listener_;
  std::atomic<bool> has_scanned_ = false, scan_is_due_ = false;

  std::mutex mutex_;
  GpuHealthState state_;
  NodeScan scan_;
  KernelLog unscanned_;            // faults that came after the running scan began
  std::optional<Strings> silent_;  // as of the last conclusive scan
  // The next scan waits until a silence counts as a hang. The first does too, unless a timeout was given.
  bool must_confirm_silence_ = !settings_.timeout;
  std::string scan_failure_;
  EventDeduplicator deduplicator_;
  std::string logged_devices_, logged_save_error_;

  SharedState<std::string> series_;

  std::optional<PluginServer> plugin_;
  std::optional<Reporter> reporter_;
  Repairer repairer_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
