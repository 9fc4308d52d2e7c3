#pragma once

#include <array>
#include <atomic>
#include <climits>
#include <string_view>

namespace sim {

// What has changed since the node was built, shared by all its processes. The file has a fixed size and holds
// lines like the answer table's, oldest first, and then zeros. Lines are only ever added, so a reader needs
// no lock and no system call. sim/gpusim/state.py adds lines in the same way.
class StateFile {
 public:
  static constexpr size_t kSize = size_t{1} << 20U;
  static constexpr char kRemoved = '!';  // in place of an answer

  // If the file cannot be opened, there are no changes, and none can be stored.
  void open(std::string_view path);
  // Returns the rest of the newest line that starts with `question`, or null.
  const char* look_up(std::string_view question);
  bool append(std::string_view lines);
  // A client of the driver holds a shared lock on the file, which a reset looks for.
  void hold(bool holds);
  bool is_held();

 private:
  size_t used();

  std::array<char, PATH_MAX> path_{};
  const char* text_ = nullptr;
  std::atomic<size_t> seen_ = 0;
  int held_ = -1;
};

}  // namespace sim
