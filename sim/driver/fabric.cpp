#include "fabric.h"

#include <array>
#include <cstdio>
#include <tuple>

#include "answers.h"

namespace sim {

bool fabric_answer(const char* question, unsigned number, std::span<char> out) {
  std::array<char, 64> call{};
  std::ignore = std::snprintf(call.data(), call.size(), "fabric %s", question);
  return Answer(kDriver, call.data(), {number}).text(out);
}

unsigned count_communicator(unsigned adapter) {
  const auto count = static_cast<unsigned>(Answer(kDriver, "communicators", {adapter}).number()) + 1;
  std::array<char, 64> line{};
  std::ignore = std::snprintf(line.data(), line.size(), "0 communicators %u=%u", adapter, count);
  set_line(line.data());
  return count;
}

}  // namespace sim
