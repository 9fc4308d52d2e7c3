#pragma once

#include <map>
#include <string>

#include "host/kernel_log.h"
#include "metrics/recent_events.h"
#include "metrics/xid_log.h"

namespace gpunode {

// Counts one Xid on one GPU. NVML's events and the kernel log mostly report the same occurrences, and each
// misses some, so the larger of the two counts is used.
struct XidTally {
  int64_t logged_before_start = 0, logged = 0, from_nvml = 0;
  int64_t last_event_second = 0;  // the time of the log's latest line when the last event arrived
  RecentEvents recently_logged, recently_from_nvml;
  std::optional<Clock::time_point> latest;  // the last occurrence since the driver loaded

  [[nodiscard]] int64_t total() const { return logged_before_start + std::max(logged, from_nvml); }
  [[nodiscard]] int64_t count_since(Clock::time_point start) const {
    return std::max(recently_logged.count_since(start), recently_from_nvml.count_since(start));
  }
};

class XidHistory {
 public:
  using Tallies = std::map<int, XidTally>;
  using HeardCounts = std::map<std::pair<std::string, int>, int64_t>;  // by GPU and Xid

  void add_event(const std::string& gpu, int code, Clock::time_point now, Clock::duration window);
  void add_log(const XidLog& log, Clock::time_point now, Clock::duration window);

  // By PCI address.
  [[nodiscard]] const std::map<std::string, Tallies>& all() const { return gpus_; }
  [[nodiscard]] const Tallies& of(const std::string& gpu) const;
  // The latest Xid since `start`, or 0. A hardware Xid counts for as long as the GPU is faulty, however old.
  [[nodiscard]] int current(const std::string& gpu, Clock::time_point start, bool is_faulty) const;
  // Returns NVML's events that are not yet in `seen`, as kernel messages, and adds them to `seen`.
  KernelLog heard_since(HeardCounts& seen) const;
  [[nodiscard]] int64_t next_record() const { return next_record_.value_or(0); }

 private:
  void forget_latest();

  std::map<std::string, Tallies> gpus_;
  std::optional<int64_t> next_record_;
  int64_t latest_second_ = 0;
};

}  // namespace gpunode
