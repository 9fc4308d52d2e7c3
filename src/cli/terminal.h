#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "base/tree.h"

namespace gpunode {

enum class Tone : uint8_t { plain, bold, dim, red, yellow, green, cyan };

// The colour support and the width of standard output.
struct Terminal {
  bool colour = false;
  size_t width = 100;

  // Colour on a terminal only, and never under NO_COLOR.
  static Terminal detect();

  // `text` must already be printable().
  [[nodiscard]] std::string paint(Tone tone, std::string_view text) const;
  // Makes `text` printable and wraps it at blanks, starting at column `indent`. Adds no final newline.
  [[nodiscard]] std::string wrap(std::string_view text, size_t indent) const;
};

// The number of columns that printable text takes. Colour codes take none.
size_t display_width(std::string_view text);
std::string pad(std::string_view text, size_t width);
// Rows of printable cells, aligned in columns.
std::string format_table(const std::vector<Strings>& rows);

// Returns a function that redraws one line of standard error, and clears it when given "". Returns null if
// standard error is not a terminal, or under --debug.
std::function<void(const std::string&)> progress_line();

// These return `code`, or kExitUnknown when standard output cannot be written.
[[nodiscard]] int print(std::string_view text, int code);
[[nodiscard]] int print_json(const Tree& document, int code);
// Writes "gpunode: message" to standard error and returns `code`.
[[nodiscard]] int print_error(std::string_view message, int code);
// Writes "gpunode: warning: message" to standard error.
void warn(std::string_view message);

}  // namespace gpunode
