#pragma once

#include <termios.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.h"
#include "cli/terminal.h"

namespace gpunode {

// The terminal's alternate screen. The terminal is restored however the program ends or is suspended.
class Screen {
 public:
  enum class Event : uint8_t { none, woken, redraw, quit };

  Screen();
  Screen(const Screen&) = delete;
  Screen(Screen&&) = delete;
  Screen& operator=(const Screen&) = delete;
  Screen& operator=(Screen&&) = delete;
  ~Screen();

  [[nodiscard]] static Terminal terminal();
  // Overwrites the last frame in one write, without clearing it first. What does not fit is cut.
  static void draw(std::string_view text);
  // Waits for a key, a signal, or something to read on `wakeup_fd`.
  Event wait(const UniqueFd& wakeup_fd);

 private:
  void enter();
  void leave();
  Event take_signal();

  UniqueFd signals_;
  std::optional<termios> saved_;
  bool has_keys_ = true;
};

// Cuts a printable line to at most `width` columns, and keeps its colour codes.
std::string clip_line(std::string_view line, size_t width);

}  // namespace gpunode
