#include "network_check/rank_hub.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <tuple>

#include "base/build_version.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr int kTickMilliseconds = 250;
constexpr size_t kMostCallers = 256;
constexpr size_t kAcceptsAtOnce = 64;  // so that each caller is read before it can be pushed out
constexpr size_t kMostRefusals = 16;
// For rank 0's own workers.
constexpr size_t kSpareDescriptors = 64 + 8 * kMaxRails;

}  // namespace

RankHub::RankHub(const Launch& launch, Listener listener)
    : launch_(&launch), listener_(std::move(listener)), ranks_(launch.size) {}

std::vector<RankHub::Event> RankHub::wait(int wakeup_fd) {
  std::vector<pollfd> wanted;
  const auto watch = [&](int fd) { wanted.push_back({.fd = fd, .events = POLLIN}); };
  for (const Link& link : ranks_) watch(link.connection ? link.connection->fd() : -1);
  for (const Link& link : callers_) watch(link.connection ? link.connection->fd() : -1);
  watch(wakeup_fd);
  watch(listener_.socket.get());
  if (::poll(wanted.data(), wanted.size(), events_.empty() ? kTickMilliseconds : 0) < 0) return {};
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    if (wanted[rank].revents != 0) read_rank(rank);
  }
  for (size_t at = 0; at < callers_.size(); ++at) {
    if (wanted[ranks_.size() + at].revents != 0) read_caller(callers_[at]);
  }
  std::erase_if(callers_, [](const Link& caller) { return !caller.connection; });
  if (wanted.back().revents != 0) accept_callers();
  drop_silent();
  return std::exchange(events_, {});
}

void RankHub::accept_callers() {
  for (size_t count = 0; count < kAcceptsAtOnce; ++count) {
    UniqueFd socket(::accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    ++strangers_;  // until it shows the token
    callers_.push_back({.connection = LineConnection(std::move(socket))});
    if (callers_.size() > kMostCallers) callers_.pop_front();
  }
}

std::string RankHub::why_refuse(const RankMessage& hello) const {
  if (hello.version != build_version())
    return fmt::format("it runs gpunode {}, and the coordinator {}", hello.version, build_version());
  if (hello.size != launch_->size)
    return fmt::format("it expects {} ranks, and the coordinator {}", hello.size, launch_->size);
  if (ranks_[hello.rank].was_admitted) return fmt::format("rank {} has joined already", hello.rank);
  return is_admitting_ ? "" : "it came after the tests had begun";
}

// A stranger gets no answer, which would hold the token.
void RankHub::read_caller(Link& caller) {
  if (!caller.connection) return;
  const Result<Strings> received = caller.connection->receive(kLongestHello);
  if (received && received->empty()) return;
  LineConnection connection = std::move(*caller.connection);
  caller.connection.reset();
  const Result<RankMessage> hello = read_rank_message(received ? received->front() : "", launch_->token);
  if (!hello || hello->kind != RankMessageKind::hello) return;
  --strangers_;
  if (const std::string reason = fit_for_message(why_refuse(*hello)); !reason.empty()) {
    std::ignore = connection.send(
        write_rank_message({.kind = RankMessageKind::refused, .reason = reason}, launch_->token),
        Clock::now());
    const bool place_is_free = hello->rank < ranks_.size() && !ranks_[hello->rank].was_admitted;
    if (place_is_free)
      events_.push_back({hello->rank, fail(reason), hello->node});
    else if (refusals_.size() < kMostRefusals)
      add_once(refusals_, fmt::format("{} was turned away: {}", hello->node, reason));
    return;
  }
  if (hello->rank != 0) own_address_ = connection.own_address();
  ranks_[hello->rank] = {.connection = std::move(connection), .was_admitted = true};
  events_.push_back({hello->rank, hello});
  for (size_t at = 1; at < received->size(); ++at) take_line(hello->rank, (*received)[at]);
}

void RankHub::read_rank(size_t rank) {
  Link& link = ranks_[rank];
  if (!link.connection) return;
  const Result<Strings> received = link.connection->receive(kLongestRankMessage);
  if (!received) return drop(rank, received.error().message);
  link.heard = Clock::now();
  for (const std::string& line : *received) take_line(rank, line);
}

void RankHub::take_line(size_t rank, std::string_view line) {
  if (!ranks_[rank].connection) return;
  Result<RankMessage> message = read_rank_message(line, launch_->token);
  if (!message) return drop(rank, message.error().message);
  if (message->kind == RankMessageKind::hello) return drop(rank, "it said hello twice");
  if (message->kind == RankMessageKind::ping) return send(rank, *message);
  events_.push_back({rank, std::move(message)});
}

void RankHub::send(size_t rank, const RankMessage& message) {
  const std::optional<LineConnection>& connection = ranks_[rank].connection;
  if (!connection) return;
  // A round's messages to one rank fit into the socket's buffer, so nobody is waited for.
  const Result<void> sent = connection->send(write_rank_message(message, launch_->token), Clock::now());
  if (!sent) drop(rank, sent.error().message);
}

void RankHub::drop(size_t rank, std::string reason) {
  if (!ranks_[rank].connection) return;
  ranks_[rank].connection.reset();
  events_.push_back({rank, fail("it was lost: " + std::move(reason))});
}

void RankHub::drop_silent() {
  const Clock::duration silence = to_duration(launch_->patience.silence());
  const Clock::time_point cutoff = Clock::now() - silence;
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    if (ranks_[rank].connection && ranks_[rank].heard < cutoff)
      drop(rank, fmt::format("it did not answer for {} s", whole_seconds(silence)));
  }
}

Strings RankHub::notes() const {
  Strings notes = refusals_;
  if (strangers_ > 0)
    notes.push_back(fmt::format("ignored {} without this run's token", count_of(strangers_, "connection")));
  return notes;
}

Result<void> reserve_descriptors(unsigned ranks) {
  const rlim_t needed = ranks + kMostCallers + kSpareDescriptors;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return {};
  limit = {.rlim_cur = needed, .rlim_max = std::max(limit.rlim_max, needed)};
  if (::setrlimit(RLIMIT_NOFILE, &limit) == 0) return {};
  return fail(
      fmt::format("the coordinator of {} needs {} open files, which is above its hard limit (ulimit -Hn)",
                  count_of(ranks, "rank"), needed));
}

}  // namespace gpunode
