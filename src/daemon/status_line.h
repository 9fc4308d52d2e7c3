#pragma once

#include <string>
#include <utility>

#include "base/log.h"

namespace gpunode {

// Logs a status when it changes, so that a loop that keeps finding the same one stays quiet.
class StatusLine {
 public:
  // "" is a status that needs no line.
  void set(const std::string& line) {
    if (std::exchange(last_, line) != line && !line.empty()) log_line(line);
  }

 private:
  std::string last_;
};

}  // namespace gpunode
