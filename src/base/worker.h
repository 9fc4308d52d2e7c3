#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/tree.h"

// Anything that can block in the kernel runs in a worker: this program again, as `gpunode worker JOB`.
// The request comes on standard input, and the answers go back as lines of JSON on descriptor 3.
namespace gpunode {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kWorkerCommand = "worker";

struct Job {
  std::string name;
  Tree request;
  // Asked again after each message, so it can follow the worker's progress.
  std::function<Clock::time_point()> deadline;
  std::function<void(const Tree&)> on_message;
  // Off for a worker that loads the driver, which LD_PRELOAD or CUDA_VISIBLE_DEVICES would mislead.
  bool keep_environment = true;
  // While a worker with this key cannot be killed, no other is started, by this process or a later one.
  std::string exclusive_key;
  // An eventfd by which another thread has `deadline` asked again.
  int nudge = -1;
};

struct Ending {
  enum class Kind : uint8_t { finished, crashed, late, blocked_by_earlier, not_started };
  Kind kind = Kind::finished;
  std::string detail;    // "signal 6", "exit status 1", or why it did not start
  int signal = 0;        // that it crashed by
  bool lingers = false;  // it survived SIGKILL, so it is stuck in the kernel
};

// Returns by the deadline plus the half second that a late worker gets to die. Safe in several threads.
Ending run_job(const Job& job);

// The worker's side. begin_work() ties its life to its parent's and returns the request.
[[nodiscard]] Result<Tree> begin_work(std::string_view job_name);
void send_message(const Tree& message);  // from any thread
[[noreturn]] void finish_work();

}  // namespace gpunode
