#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

// Finds where each JSON object begins and ends in the lines of one writer. It does not parse the objects.
class DocumentStream {
 public:
  // Receives an object's text, or an error, and the number of the line where it began.
  using Receiver = std::function<void(const Result<std::string_view>& text, size_t line)>;

  // srun splits a long line at any byte, and labels each part.
  explicit DocumentStream(bool long_lines_are_broken) : long_lines_are_broken_(long_lines_are_broken) {}

  // Returns the text that is not part of an object, which is most likely a message.
  std::string_view take(std::string_view text, size_t line, const Receiver& receive);
  // Call it at the end of the writer's output. An unfinished object is reported as an error.
  void close(const Receiver& receive);

  [[nodiscard]] bool is_open() const { return depth_ > 0; }
  [[nodiscard]] size_t held_bytes() const { return text_.size(); }

 private:
  // Consumes `text` up to the end of the open object.
  void scan(std::string_view& text);
  void reset();

  bool long_lines_are_broken_;
  std::string text_;
  size_t first_line_ = 0, depth_ = 0;
  bool in_string_ = false, escaped_ = false;
  bool mid_line_ = false;    // the previous line was split by srun, and continues
  bool flush_left_ = false;  // members are not indented, so a "{" in column 1 may not begin a new object
};

}  // namespace gpunode
