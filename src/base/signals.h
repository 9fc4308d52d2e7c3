#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>

#include "base/unique_fd.h"

namespace gpunode {

// Blocks these signals, and returns a signalfd on which they arrive. Call it before any thread starts, so
// that every thread blocks them.
inline UniqueFd catch_signals(std::initializer_list<int> numbers) {
  sigset_t signals{};
  ::sigemptyset(&signals);
  for (const int number : numbers) ::sigaddset(&signals, number);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return UniqueFd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

}  // namespace gpunode
