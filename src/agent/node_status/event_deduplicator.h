#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "agent/node_status/cluster_job.h"

namespace gpunode {

// Reports each notice once: to the log, to the node, and to each of its pods.
class EventDeduplicator {
 public:
  using Time = std::chrono::system_clock::time_point;
  struct News {
    Condition condition;
    std::vector<ClusterEvent> events;
    Strings lines;  // for the log
  };

  // `recovered` are GPUs that have returned to service.
  News update(const Notices& notices, const Health& health, const Strings& recovered, Time now);

 private:
  void add_event(ClusterEvent event, Time now, News& news);

  // They keep their first text, so that changing counts and times cause no API writes.
  std::map<std::string, Notice> reported_;
  std::string unknown_reason_;
  int64_t last_event_ = 0;
};

}  // namespace gpunode
