// The part of libcuda.so.1 that needs no context.
#include "answers.h"
#include "faults.h"

namespace {

constexpr unsigned kNotSupported = 801;

template <class... Numbers>
unsigned reply(const char* call, Numbers&... out) {
  if (const unsigned error = sim::suffer_faults(sim::kDriver, call)) return error;
  sim::Answer answer(sim::kDriver, call);
  if (!answer.exists()) return kNotSupported;
  const auto status = static_cast<unsigned>(answer.number());
  if (status == 0) answer.read(out...);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
#pragma GCC visibility push(default)
extern "C" {
unsigned cuInit(unsigned /*flags*/) { return reply(__func__); }
unsigned cuDriverGetVersion(int* version) { return reply(__func__, *version); }
unsigned cuDeviceGetCount(int* count) { return reply(__func__, *count); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
