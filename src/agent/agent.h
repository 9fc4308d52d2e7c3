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
#include "agent/parts.h"
#include "agent/repairer.h"
#include "daemon/lifecycle.h"
#include "daemon/status_line.h"
#include "metrics/exporter.h"

namespace gpunode {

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
  void keep_reading_labels();
  void keep_following();
  void ask_for_scan();
  void ask_to_follow();
  // Sets `assignment` to the one that the request is for.
  ScanRequest next_request(Assignment& assignment);
  // Returns whether all is well, so that the next scan can wait for the usual interval.
  bool apply_scan(Result<NodeScan> scan, Assignment assignment);
  void apply_messages(const KernelLog& events);
  // These need the mutex held.
  [[nodiscard]] bool calls_for_scan(const KernelEvent& one) const;
  [[nodiscard]] AgentMode mode() const;
  AdvertisedDevices offer_devices(PartStatus& status);
  void publish_series(const Notices& notices);
  void publish(const Strings& recovered);

  AgentSettings settings_;
  Host host_;
  Lifecycle* lifecycle_;
  Exporter* exporter_;
  FaultListener listener_;
  std::atomic<bool> has_scanned_ = false, scan_is_due_ = false, follow_is_due_ = false;
  std::atomic<bool> has_assignment_ = false;

  std::mutex mutex_;
  GpuHealthState state_;
  NodeScan scan_;
  std::optional<NodeLabels> labels_;
  // An assignment takes effect with the scan that was made for it.
  Assignment wanted_, assignment_;
  KernelLog unscanned_;            // faults that came after the running scan began
  std::optional<Strings> silent_;  // as of the last conclusive scan
  // The next scan waits until a silence counts as a hang. The first does too, unless a timeout was given.
  bool must_confirm_silence_ = !settings_.timeout;
  std::string scan_failure_;
  EventDeduplicator deduplicator_;
  StatusLine offer_line_, config_line_, save_error_line_;

  SharedState<std::string> series_;

  std::optional<PluginServer> plugin_;
  std::optional<Reporter> reporter_;
  Repairer repairer_;
  AgentParts parts_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
