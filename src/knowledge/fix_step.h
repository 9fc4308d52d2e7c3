#pragma once

#include <string>

namespace gpunode {

// One step of a finding's advice.
struct FixStep {
  std::string text;
  std::string command;  // may be empty; blanks to fill in are written <like-this>
  bool operator==(const FixStep&) const = default;
};

}  // namespace gpunode
