#include "answers.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "state.h"

namespace sim {
namespace {

// The node builder finds this buffer by its first bytes and overwrites it. It is not const, and is reached
// through a volatile pointer, so that the compiler cannot fold the placeholder into the code.
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::array<char, 128UL * 1024> room = {"gpusim answer table, 131072 bytes\n"};
char* volatile table = room.data();
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// Returns the rest of the first line that starts with `question`, or null. It is a binary search of sorted
// lines, so that the benchmarks measure gpunode and not this lookup.
const char* look_up(const char* question) {
  static std::atomic<size_t> size = 0;
  if (size == 0) size = std::strlen(table);
  const size_t length = std::strlen(question);
  const auto line_after = [](size_t at) { return std::strchr(table + at, '\n') + 1; };
  size_t low = 0;
  for (size_t high = size - 1; low < high;) {
    const size_t middle = (low + high) / 2;
    const char* line = line_after(middle);
    if (*line != '\0' && std::strncmp(line, question, length) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const char* line = line_after(low);
  return std::strncmp(line, question, length) == 0 ? line + length : nullptr;
}

constinit StateFile state;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

[[gnu::constructor]] void open_state() {
  if (const char* path = look_up("0 state=")) state.open({path, std::strcspn(path, "\n")});
}

}  // namespace

Answer::Answer(Handle device, const char* call, std::initializer_list<unsigned> arguments) {
  std::array<char, 160> question{};
  const auto append = [&](const char* format, auto... values) {
    const size_t used = std::strlen(question.data());
    std::ignore = std::snprintf(question.data() + used, question.size() - used, format, values...);
  };
  append("%lu %s", device, call);
  for (const unsigned argument : arguments) append(" %u", argument);
  append("%c", '=');
  next_ = state.look_up(question.data());
  if (next_ == nullptr) {
    next_ = look_up(question.data());
  } else if (*next_ == StateFile::kRemoved) {
    next_ = nullptr;
  }
}

unsigned long long Answer::number() {
  if (!has_more()) return 0;
  char* end = nullptr;
  const unsigned long long value = std::strtoull(next_, &end, 10);
  next_ = *end == ' ' ? end + 1 : end;
  return value;
}

std::string_view Answer::word() {
  if (!has_more()) return {};
  const std::string_view word(next_, std::strcspn(next_, " \n"));
  next_ += word.size();
  if (*next_ == ' ') ++next_;
  return word;
}

bool Answer::text(std::span<char> out) {
  const size_t length = exists() ? std::strcspn(next_, "\n") : 0;
  if (!exists() || length >= out.size()) return false;
  std::memcpy(out.data(), next_, length);
  out[length] = '\0';
  next_ += length;
  return true;
}

bool set_answer(Handle device, const char* call, unsigned value) {
  std::array<char, 160> line{};
  std::ignore = std::snprintf(line.data(), line.size(), "%lu %s=0 %u\n", device, call, value);
  return state.append(line.data());
}

bool set_line(std::string_view line) {
  std::array<char, 160> whole{};
  std::ignore =
      std::snprintf(whole.data(), whole.size(), "%.*s\n", static_cast<int>(line.size()), line.data());
  return state.append(whole.data());
}

bool set_lines(std::string_view lines) { return state.append(lines); }

void hold_devices(bool holds) { state.hold(holds); }
bool has_other_clients() { return state.is_held(); }

}  // namespace sim
