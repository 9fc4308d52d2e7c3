#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "metrics/board.h"
#include "metrics/page.h"
#include "net/http_server.h"

namespace gpunode {

// Looks at the node once, within the settings' timeout.
NodeState measure_once(const MetricsSettings& settings);

// Keeps a page up to date, in threads of its own, from its construction to its destruction.
class Exporter {
 public:
  explicit Exporter(MetricsSettings settings);
  Exporter(const Exporter&) = delete;
  Exporter(Exporter&&) = delete;
  Exporter& operator=(const Exporter&) = delete;
  Exporter& operator=(Exporter&&) = delete;
  ~Exporter() { board_.end(); }

  // Waits for none of those threads.
  HttpResponse answer(std::string_view path) const;
  // While the devices are released, nothing calls the driver.
  void set_released(bool released);
  Board& board() { return board_; }

 private:
  void keep_publishing();
  void keep_reading_surroundings();
  void keep_diagnosing();

  MetricsSettings settings_;
  Board board_;
  mutable std::mutex page_mutex_;
  std::shared_ptr<const Page> page_;
  bool ready_ = false;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
