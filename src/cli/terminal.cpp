#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>

#include "base/debug.h"
#include "base/documents.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/unicode.h"
#include "cli/options.h"

namespace gpunode {

Terminal Terminal::detect() {
  Terminal terminal;
  if (::isatty(STDOUT_FILENO) == 0) return terminal;
  terminal.colour = own_variable("NO_COLOR").empty() && own_variable("TERM") != "dumb";
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    terminal.width = std::clamp<size_t>(size.ws_col, 40, 120);
  }
  return terminal;
}

std::string Terminal::paint(Tone tone, std::string_view text) const {
  constexpr std::array<std::string_view, 7> kCodes = {"", "1", "2", "1;31", "1;33", "32", "36"};
  if (!colour || tone == Tone::plain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)), text);
}

std::string Terminal::wrap(std::string_view text, size_t indent) const {
  std::string out;
  size_t column = indent;
  for (const std::string_view raw : words(text, " ")) {
    const std::string word = printable(raw);
    const size_t columns = display_width(word);
    if (column > indent) {
      const bool fits = column + 1 + columns <= width;
      out += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    out += word;
    column += columns;
  }
  return out;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const auto [visible, colour_code] = cut(text, "\x1b");
    width += column_count(visible);
    text = cut(colour_code, "m").second;
  }
  return width;
}

std::string pad(std::string_view text, size_t width) {
  return std::string(text).append(width - std::min(width, display_width(text)), ' ');
}

std::string format_table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], display_width(row[at]));
  }
  std::string out;
  for (const Strings& row : rows) {
    std::string line;
    for (size_t at = 0; at < row.size(); ++at) line += pad(row[at], widths[at] + 2);
    out.append(line, 0, line.find_last_not_of(' ') + 1).append("\n");
  }
  return out;
}

std::function<void(const std::string&)> progress_line() {
  if (::isatty(STDERR_FILENO) == 0 || is_debugging()) return nullptr;
  return [shown = std::make_shared<std::string>()](const std::string& text) {
    if (std::exchange(*shown, text) == text) return;
    const std::string line = printable(shorten(text, Terminal::detect().width - 4));
    std::ignore = write_all(STDERR_FILENO, "standard error", "\r\x1b[K" + line);
  };
}

int print(std::string_view text, int code) {
  const Result<void> written = write_all(STDOUT_FILENO, "standard output", text);
  if (written || written.error().code == EPIPE) return code;
  return print_error(written.error().message, kExitUnknown);
}

int print_json(const Tree& document, int code) { return print(to_json(document) + "\n", code); }

int print_error(std::string_view message, int code) {
  std::ignore = write_all(STDERR_FILENO, "standard error", "gpunode: " + printable(message) + "\n");
  return code;
}

void warn(std::string_view message) { std::ignore = print_error("warning: " + std::string(message), 0); }

}  // namespace gpunode
