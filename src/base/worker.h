#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/codec.h"

// Anything that can block in the kernel runs in a worker: this program again, as `gpunode worker JOB`.
// The request comes on standard input, and the replies go back as lines of JSON on descriptor 3.
namespace gpunode {

constexpr std::string_view kWorkerCommand = "worker";
constexpr int kWorkerReplyFd = 3;
constexpr std::string_view kWorkerLastLine = "done";
constexpr size_t kMaxWorkerMessageSize = size_t{64} << 20U;

struct WorkerCall {
  std::string_view job;
  std::string root = "/";  // the node's root directory
  Deadline deadline;       // called again after each reply, so it can follow the worker's progress
  // Off for a worker that loads the driver, which LD_PRELOAD or CUDA_VISIBLE_DEVICES would mislead.
  bool keep_environment = true;
  // While a worker with this key cannot be killed, no run starts another. By default it is the job's name.
  std::string exclusive_key;
  // True once the worker is no longer needed.
  std::function<bool()> is_dismissed = [] { return false; };
  // Another thread writes to this eventfd to have `deadline` and `is_dismissed` called again.
  int wakeup_fd = -1;
};

struct Ending {
  enum class Kind : uint8_t {
    finished,
    dismissed,
    late,
    crashed,  // by a fault in its own process, such as SIGSEGV
    failed,   // it did not start, reported an error, or was killed from outside
    blocked,  // it was not started, since an earlier one is stuck in the kernel
  };
  Kind kind = Kind::finished;
  std::string detail;  // of a crash or a failure

  [[nodiscard]] bool is_finished() const { return kind == Kind::finished; }
};
// "the worker did not finish in time"
std::string describe(const Ending& ending);

// Whether a worker of this process was killed, and has not exited yet.
bool has_stuck_workers();

// Returns by the deadline plus the half second that a late worker gets to die. Safe in several threads.
Ending run_worker(const WorkerCall& call, const Tree& request,
                  const std::function<Result<void>(const Tree&)>& take);

// Each reply sets the fields of `reply` that it contains, and then `on_reply` is called.
template <class Request, class Reply>
Ending call_worker(
    const WorkerCall& call, const Request& request, Reply& reply,
    const std::function<void()>& on_reply = [] {}) {
  return run_worker(call, encode(request, Defaults::left_out),
                    [&](const Tree& message) { return decode(message, reply).map(on_reply); });
}

// For a worker that has one reply.
template <class Reply, class Request>
[[nodiscard]] Result<Reply> call_worker(const WorkerCall& call, const Request& request) {
  Reply reply;
  const Ending ending = call_worker(call, request, reply);
  if (ending.is_finished()) return reply;
  return fail(describe(ending), ending.kind == Ending::Kind::late ? ETIMEDOUT : EIO);
}

// The worker's side.
struct Work {
  std::string root;
  Tree request;
};
// Reads the request, and arranges for the worker to end if its parent dies.
[[nodiscard]] Result<Work> begin_work(std::string_view job);
void send_message(const Tree& message);  // from any thread
[[noreturn]] void finish_work();
// A worker that is out of descriptors or memory would report every further file as absent, so this ends it.
// Outside a worker it does nothing.
void end_worker_if_starved(const Error& error);

template <class Reply>
void send_reply(const Reply& reply) {
  send_message(encode(reply, Defaults::left_out));
}

// Sends one field of the reply, as soon as it is known.
template <class Section>
void send_section(std::string_view name, const Section& section) {
  Tree message;
  message.append(std::string(name), encode(section, Defaults::left_out));
  send_message(message);
}

}  // namespace gpunode
