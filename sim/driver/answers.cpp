#include "answers.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace sim {
namespace {

// The builder finds this room by its first bytes and overwrites it. It is not const, and is reached
// through a volatile pointer, so that the compiler cannot fold the placeholder into the code.
// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
std::array<char, 128UL * 1024> room = {"gpusim answer table, 131072 bytes"};
char* volatile table = room.data();
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

}  // namespace

Answer::Answer(Handle device, const char* call, std::initializer_list<unsigned> arguments) {
  std::array<char, 160> question{};
  const auto append = [&](const char* format, auto... values) {
    const size_t used = std::strlen(question.data());
    std::ignore = std::snprintf(question.data() + used, question.size() - used, format, values...);
  };
  append("\n%lu %s", device, call);
  for (const unsigned argument : arguments) append(" %u", argument);
  append("%c", '=');
  if (const char* line = std::strstr(table, question.data())) next_ = line + std::strlen(question.data());
}

unsigned long long Answer::number() {
  if (!has_more()) return 0;
  char* end = nullptr;
  const unsigned long long value = std::strtoull(next_, &end, 10);
  next_ = *end == ' ' ? end + 1 : end;
  return value;
}

bool Answer::text(std::span<char> out) {
  const size_t length = exists() ? std::strcspn(next_, "\n") : 0;
  if (!exists() || length >= out.size()) return false;
  std::memcpy(out.data(), next_, length);
  out[length] = '\0';
  next_ += length;
  return true;
}

}  // namespace sim
