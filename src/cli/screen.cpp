#include "cli/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/signals.h"
#include "base/unicode.h"

namespace gpunode {
namespace {

// The alternate screen, with no cursor and no wrapping.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

void put(std::string_view text) { std::ignore = write_all(STDOUT_FILENO, "standard output", text); }

winsize screen_size() {
  winsize size{};
  const bool known = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
  return known ? size : winsize{.ws_row = 24, .ws_col = 80};
}

}  // namespace

std::string clip_line(std::string_view line, size_t width) {
  if (display_width(line) <= width) return std::string(line);
  size_t end = 0;
  size_t used = 0;
  while (end < line.size()) {
    const size_t next = line[end] == '\x1b' ? std::min(line.find('m', end), line.size() - 1) + 1
                                            : end + first_character(line.substr(end)).size();
    used += display_width(line.substr(end, next - end));
    if (used >= width) break;
    end = next;
  }
  return fmt::format("{}{}…", line.substr(0, end), contains(line, "\x1b") ? "\x1b[0m" : "");
}

// These signals are read as events, so that they cannot interrupt the restoring of the terminal.
Screen::Screen() : signals_(catch_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH})) {
  enter();
}

Screen::~Screen() { leave(); }

void Screen::enter() {
  if (termios settings{}; ::tcgetattr(STDIN_FILENO, &settings) == 0) {
    saved_ = settings;
    settings.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    settings.c_cc[VMIN] = 1;
    settings.c_cc[VTIME] = 0;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &settings);
  }
  has_keys_ = saved_.has_value();
  put(kEnter);
}

void Screen::leave() {
  put(kLeave);
  if (saved_) ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &*saved_);
}

Terminal Screen::terminal() {
  Terminal terminal = Terminal::detect();
  terminal.width = screen_size().ws_col;
  return terminal;
}

void Screen::draw(std::string_view text) {
  const winsize size = screen_size();
  Strings rows = owned(split(trim(text, "\n"), '\n'));
  if (rows.size() > size.ws_row) {
    const size_t hidden = rows.size() - size.ws_row + 1;
    rows.resize(size.ws_row);
    rows.back() = fmt::format("… {} more lines", hidden);
  }
  std::string frame = "\x1b[H";
  for (size_t at = 0; at < rows.size(); ++at) {
    const std::string row = clip_line(rows[at], size.ws_col);
    const bool last = at + 1 == rows.size();
    // If the row fills the last column, erasing to the end of the line would erase its last character.
    frame += row + (display_width(row) < size.ws_col ? "\x1b[K" : "") +
             (last && rows.size() == size.ws_row ? "" : "\r\n");
  }
  put(rows.size() < size.ws_row ? frame + "\x1b[J" : frame);
}

Screen::Event Screen::take_signal() {
  signalfd_siginfo info{};
  if (::read(signals_.get(), &info, sizeof info) != sizeof info) return Event::quit;
  if (info.ssi_signo == SIGTSTP) {
    leave();
    std::ignore = std::raise(SIGSTOP);
    enter();
  }
  return info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT || info.ssi_signo == SIGWINCH ? Event::redraw
                                                                                              : Event::quit;
}

Screen::Event Screen::wait(const UniqueFd& wakeup_fd) {
  std::array<pollfd, 3> wanted = {pollfd{.fd = signals_.get(), .events = POLLIN},
                                  pollfd{.fd = has_keys_ ? STDIN_FILENO : -1, .events = POLLIN},
                                  pollfd{.fd = wakeup_fd.get(), .events = POLLIN}};
  if (::poll(wanted.data(), wanted.size(), -1) <= 0) return Event::none;
  if (wanted[0].revents != 0) return take_signal();
  if (wanted[1].revents == 0) return Event::woken;
  char key = 0;
  const bool ended = ::read(STDIN_FILENO, &key, 1) != 1;
  return ended || key == 'q' || key == 'Q' ? Event::quit : Event::none;
}

}  // namespace gpunode
