#include "faults.h"

#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <tuple>

#include "timing.h"

namespace sim {
namespace {

// A device's line is "DEVICE fault=KIND AMOUNT EXTENT CALL", with four more words for each further fault. The
// enums' order matches sim/gpusim/faults.py. With `always`, CALL is a prefix of the calls' names.
enum class Kind { hang, stubborn_hang, crash, delay, error };
enum class Extent { always, from_call, only_call };

// `named` points into the answer table, so its address identifies the fault.
bool applies(Extent extent, std::string_view named, std::string_view call) {
  if (extent == Extent::always) return call.starts_with(named);
  if (extent == Extent::only_call) return call == named;
  static std::array<std::atomic<const char*>, 256> begun{};
  for (std::atomic<const char*>& slot : begun) {
    const char* fault = nullptr;
    if (call == named && slot.compare_exchange_strong(fault, &named.front())) return true;
    fault = slot;
    if (fault == nullptr || fault == &named.front()) return fault != nullptr;
  }
  return false;
}

[[noreturn]] void crash() {
  ::prctl(PR_SET_DUMPABLE, 0);  // leaves no core file
  std::ignore = std::signal(SIGSEGV, SIG_DFL);
  std::ignore = std::raise(SIGSEGV);
  std::abort();
}

// Returns the call's status, or nothing while the call hangs.
std::optional<unsigned> try_call(Handle device, const char* call) {
  for (Answer faults(device, "fault"); faults.has_more();) {
    Kind kind{};
    unsigned amount = 0;
    Extent extent{};
    faults.read(kind, amount, extent);
    if (!applies(extent, faults.word(), call)) continue;
    switch (kind) {
      case Kind::stubborn_hang:
        std::ignore = std::signal(SIGTERM, SIG_IGN);
        return std::nullopt;
      case Kind::hang:
        return std::nullopt;
      case Kind::crash:
        crash();
      case Kind::delay:
        sleep_for(amount);
        break;
      case Kind::error:
        return amount;
    }
  }
  return 0;
}

unsigned apply_faults_of(Handle device, const char* call) {
  while (true) {
    if (const std::optional<unsigned> status = try_call(device, call)) return *status;
    sleep_for(kPollInterval);
  }
}

}  // namespace

unsigned apply_faults(Handle device, const char* call) {
  if (const unsigned error = apply_faults_of(kDriver, call)) return error;
  return device == kDriver ? 0 : apply_faults_of(gpu_of(device), call);
}

}  // namespace sim
