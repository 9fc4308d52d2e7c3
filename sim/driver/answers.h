#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

// The table that a simulated library answers from. It is stored in the library's own file, with one line for
// each query: "DEVICE CALL[ ARGUMENT...]=WORD WORD...". sim/gpusim/answers.py writes it. A line in the node's
// state file (state.h) overrides the table's.
namespace sim {

// 0 is the driver as a whole, N + 1 is GPU N, and a MIG instance adds a multiple of 100 to its GPU.
using Handle = unsigned long;
constexpr Handle kDriver = 0;
constexpr Handle gpu_of(Handle device) { return device % 100; }

// The words of one line, read from left to right.
class Answer {
 public:
  Answer(Handle device, const char* call, std::initializer_list<unsigned> arguments = {});

  [[nodiscard]] bool exists() const { return next_ != nullptr; }
  [[nodiscard]] bool has_more() const { return exists() && *next_ != '\n'; }

  unsigned long long number();
  // The view stays valid, and its address identifies this word.
  std::string_view word();

  // Copies the rest of the line; false if it does not fit.
  bool text(std::span<char> out);

  template <class... Numbers>
  void read(Numbers&... out) {
    ((out = static_cast<Numbers>(number())), ...);
  }

 private:
  const char* next_ = nullptr;
};

// From now on, every process of the node gets `value` from this NVML query. False if it cannot be stored.
bool set_answer(Handle device, const char* call, unsigned value);
// The same for a whole line of the table, without its line break.
bool set_line(std::string_view line);

// Adds whole lines, of which a reader sees all or none.
bool set_lines(std::string_view lines);

// Marks this process as a client of the node's driver, or ends that.
void hold_devices(bool holds);
bool has_other_clients();

}  // namespace sim
