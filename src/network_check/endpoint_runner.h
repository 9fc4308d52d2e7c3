#pragma once

#include <atomic>
#include <functional>

#include "network_check/local_node.h"
#include "network_check/protocol.h"

namespace gpunode {

// Ends a test from another thread, after a moment in which it can still report its own error.
class Cancellation {
 public:
  Cancellation();
  void cancel(Clock::duration grace);
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
  [[nodiscard]] int wakeup_fd() const { return wakeup_.get(); }

 private:
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  UniqueFd wakeup_;
};

struct EndpointTest {
  const LocalNode* node = nullptr;
  const LocalEndpoint* endpoint = nullptr;
  EndTask task;
  std::string interface;
  Patience patience;
  std::function<void(const std::string&)> on_id;  // for the communicator's rank 0
};

// Runs one end of a trial in a worker, and turns the worker's silence or death into a report.
EndReport test_endpoint(const EndpointTest& test, const Cancellation& cancellation);

}  // namespace gpunode
