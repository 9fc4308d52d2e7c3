#include "timing.h"

#include <cerrno>
#include <csignal>
#include <ctime>
#include <tuple>

#include "answers.h"

namespace sim {
namespace {

bool all_gpus_persist() {
  for (Handle gpu = 1;; ++gpu) {
    Answer mode(gpu, "nvmlDeviceGetPersistenceMode");
    if (!mode.exists()) return true;
    mode.number();  // the status
    if (mode.number() == 0) return false;
  }
}

void end_slowly(int signal) {
  sleep_for(duration_of("exit"));
  std::ignore = std::signal(signal, SIG_DFL);
  std::ignore = std::raise(signal);
}

}  // namespace

Milliseconds monotonic_now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<Milliseconds>(time.tv_sec) * 1000 + static_cast<Milliseconds>(time.tv_nsec) / 1'000'000;
}

Milliseconds duration_of(const char* name) { return Answer(kDriver, name).number(); }

void sleep_for(Milliseconds duration) {
  timespec left{static_cast<time_t>(duration / 1000), static_cast<long>(duration % 1000 * 1'000'000)};
  while (duration > 0 && ::nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
}

void attach_to_gpus() {
  struct sigaction current {};
  if (duration_of("exit") > 0 && ::sigaction(SIGTERM, nullptr, &current) == 0 &&
      current.sa_handler == SIG_DFL)
    std::ignore = std::signal(SIGTERM, end_slowly);
  if (const Milliseconds start = duration_of("start"); start > 0 && !all_gpus_persist()) sleep_for(start);
}

}  // namespace sim
