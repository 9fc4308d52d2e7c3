#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "metrics/node_state.h"
#include "metrics/page.h"
#include "net/http_server.h"

namespace gpunode {

// Reads the node once, within the settings' timeout.
NodeState measure_once(const MetricsSettings& settings);

// Keeps a page up to date, in threads of its own, until the daemon stops.
class Exporter {
 public:
  Exporter(MetricsSettings settings, Lifecycle& lifecycle);

  // Waits for none of those threads.
  HttpResponse answer(std::string_view path) const;

  // These two are for the agent, which makes the diagnosis itself.
  void set_diagnosis(Diagnosis diagnosis, bool needs_no_gpu);
  struct DriverNews {
    KernelLog xids;  // from NVML's events, beyond `seen`
    std::optional<std::string>
        symptoms;  // see NodeState::symptoms_of_driver(); none before the first reading
  };
  DriverNews driver_news(XidHistory::HeardCounts& seen) const;

 private:
  void keep_publishing();
  void keep_reading_workloads();
  void keep_diagnosing();

  MetricsSettings settings_;
  SharedNodeState shared_;
  mutable std::mutex page_mutex_;
  std::shared_ptr<const Page> page_;
  bool ready_ = false;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
