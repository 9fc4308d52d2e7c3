#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

// Finds where each JSON object begins and ends in the lines that one writer wrote. It parses nothing.
class DocumentStream {
 public:
  // Gets an object's text, or why it has none, and the line that it began on.
  using Receiver = std::function<void(const Result<std::string_view>& text, size_t line)>;

  // srun breaks a long line anywhere, and labels each part.
  explicit DocumentStream(bool long_lines_are_broken) : long_lines_are_broken_(long_lines_are_broken) {}

  // Returns what is no part of an object: a message, most likely.
  std::string_view take(std::string_view text, size_t line, const Receiver& receive);
  // The writer has no more to say.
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
  bool mid_line_ = false;    // the last line was broken off
  bool flush_left_ = false;  // its members are not indented, so a brace at the margin may be its own
};

}  // namespace gpunode
