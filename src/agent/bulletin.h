#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/cluster_job.h"

namespace gpunode {

// Turns what stands into what is news: each notice is told once to the log, the node and each of its pods.
class Bulletin {
 public:
  struct News {
    Condition condition;
    std::vector<ClusterEvent> events;
    Strings lines;  // for the log
  };

  // `blind_spot` is why the node could not be examined, if so. `returned` are GPUs that have recovered.
  News update(const Notices& notices, const std::string& blind_spot, const Strings& returned);

 private:
  void add_event(ClusterEvent event, News& news);

  // With the words they had at first, since counts and times in the evidence would make writes of nothing.
  std::map<std::string, Notice> told_;
  std::string blind_spot_;
  int64_t last_event_ = 0;
};

}  // namespace gpunode
