#include "faults.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace sim {
namespace {

// A fault's line is "DEVICE fault=KIND AMOUNT EXTENT CALL". The order matches sim/gpusim/answers.py.
enum class Kind { hang, stubborn_hang, crash, delay, error };
enum class Extent { always, from_call, only_call };

bool applies(Handle device, Extent extent, bool is_named_call) {
  static std::array<std::atomic<bool>, 100> begun{};
  if (extent == Extent::only_call) return is_named_call;
  if (extent == Extent::always || is_named_call) begun[device] = true;
  return begun[device];
}

[[noreturn]] void hang() {
  while (true) ::pause();
}

[[noreturn]] void crash() {
  ::prctl(PR_SET_DUMPABLE, 0);  // leaves no core file
  std::ignore = std::signal(SIGSEGV, SIG_DFL);
  std::ignore = std::raise(SIGSEGV);
  std::abort();
}

unsigned suffer(Handle device, const char* call) {
  Answer fault(device, "fault");
  if (!fault.exists()) return 0;
  Kind kind{};
  unsigned amount = 0;
  Extent extent{};
  std::array<char, 96> named_call{};
  fault.read(kind, amount, extent);
  fault.text(named_call);
  if (!applies(device, extent, std::strcmp(call, named_call.data()) == 0)) return 0;

  switch (kind) {
    case Kind::stubborn_hang:
      std::ignore = std::signal(SIGTERM, SIG_IGN);
      hang();
    case Kind::hang:
      hang();
    case Kind::crash:
      crash();
    case Kind::delay:
      ::usleep(amount * 1000);
      return 0;
    case Kind::error:
      return amount;
  }
  return 0;
}

}  // namespace

unsigned suffer_faults(Handle device, const char* call) {
  if (const unsigned error = suffer(kDriver, call)) return error;
  return device == kDriver ? 0 : suffer(gpu_of(device), call);
}

}  // namespace sim
