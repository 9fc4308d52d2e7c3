#include "daemon/device_release.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cmath>

#include "base/format.h"
#include "base/log.h"
#include "base/state_directory.h"
#include "host/write.h"
#include "net/unix_socket.h"

namespace gpunode {
namespace {

constexpr const char* kReleaseNote = "released-until";
// The whole of a request, and of its acknowledgement. A connection that sends nothing asks for nothing.
constexpr char kReleaseByte = '\n';
constexpr std::chrono::milliseconds kReleasePollPeriod{100};
constexpr std::chrono::seconds kTimeToAskForRelease{1};

bool is_readable_by(const UniqueFd& socket, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  pollfd wanted{.fd = socket.get(), .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX))) > 0;
}

bool receive_byte(const UniqueFd& socket, Clock::time_point deadline) {
  char byte = 0;
  return is_readable_by(socket, deadline) && ::read(socket.get(), &byte, 1) == 1;
}

void send_byte(const UniqueFd& socket) { ::send(socket.get(), &kReleaseByte, 1, MSG_NOSIGNAL); }

// It removes those that a killed daemon has left.
Strings daemon_sockets(const Host& host, const StateDirectory& state) {
  Strings paths = host.glob(state.path() + "/daemon-*.sock");
  std::erase_if(
      paths, [&](const std::string& path) { return !listener_at(host, path) && remove_entry(host, path); });
  return paths;
}

}  // namespace

Result<std::vector<ReleaseReply>> request_release(const std::string& root, Seconds duration,
                                                  Clock::time_point deadline) {
  const Result<Host> host = Host::open(root);
  if (!host) return fail(host.error());
  const Result<StateDirectory> state = StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes);
  if (!state) return fail(state.error());
  const Clock::time_point end = Clock::now() + to_duration(duration);
  if (const Result<void> noted =
          state->write_note(kReleaseNote, std::to_string(end.time_since_epoch().count()));
      !noted)
    return fail(noted.error());

  // All are asked first, so that they close the devices side by side.
  std::vector<UniqueFd> daemons;
  std::vector<ReleaseReply> replies;
  for (const std::string& path : daemon_sockets(*host, *state)) {
    replies.push_back({.pid = listener_at(*host, path).value_or(0)});
    send_byte(daemons.emplace_back(connect_under(*host, path).value_or(UniqueFd())));
  }
  for (size_t at = 0; at < daemons.size(); ++at)
    replies[at].is_acknowledged = daemons[at] && receive_byte(daemons[at], deadline);
  return replies;
}

void release_for(Lifecycle& lifecycle, Seconds duration) {
  const auto seconds =
      static_cast<unsigned>(std::ceil(std::clamp(duration, Seconds(), kLongestRelease).count()));
  ::alarm(seconds);
  lifecycle.set_released(seconds > 0);
}

ReleaseServer::ReleaseServer(std::string root, Lifecycle& lifecycle)
    : root_(std::move(root)), lifecycle_(&lifecycle) {
  follow_note();
  thread_ = std::jthread([this] { run(); });
}

void ReleaseServer::follow_note() {
  const auto state = StateDirectory::open(root_, ::geteuid(), StateDirectory::Create::no);
  const int64_t end = state ? to_integer(state->read_note(kReleaseNote)).value_or(0) : 0;
  const Seconds left = Clock::duration(std::max<int64_t>(end, 0)) - Clock::now().time_since_epoch();
  // A note that reaches further is from an earlier boot.
  release_for(*lifecycle_, left <= kLongestRelease ? left : Seconds());
}

void ReleaseServer::run() {
  const Result<Host> host = Host::open(root_);
  const Result<StateDirectory> state = StateDirectory::open(root_, ::geteuid(), StateDirectory::Create::yes);
  std::string path;
  Result<UniqueFd> listener = state ? Result<UniqueFd>() : fail(state.error());
  if (host && state) {
    daemon_sockets(*host, *state);
    // Daemons in different PID namespaces can have the same process id.
    path = fmt::format("{}/daemon-{:x}.sock", state->path(), Clock::now().time_since_epoch().count());
    listener = listen_under(*host, path);
  }
  if (!listener)
    return log_line("`gpunode release` cannot reach this daemon, and only SIGUSR1 can: " +
                    listener.error().message);
  while (!lifecycle_->is_stopped()) {
    std::array wanted = {pollfd{.fd = listener->get(), .events = POLLIN},
                         pollfd{.fd = lifecycle_->stop_fd(), .events = POLLIN}};
    ::poll(wanted.data(), wanted.size(), -1);
    const UniqueFd client(::accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) lifecycle_->sleep_for(kReleasePollPeriod);  // it is out of descriptors, or stopping
    if (client && receive_byte(client, Clock::now() + kTimeToAskForRelease)) answer(client);
  }
  if (host) std::ignore = remove_entry(*host, path);
}

void ReleaseServer::answer(const UniqueFd& client) {
  follow_note();
  if (!lifecycle_->is_released()) return send_byte(client);
  // The client's socket becomes readable when it gives up.
  while (lifecycle_->is_released() && !is_readable_by(client, Clock::now())) {
    bool is_closed = false;
    const auto has_closed = [&] {
      return is_closed = lifecycle_->has_closed_devices() && !has_stuck_workers();
    };
    if (!lifecycle_->wait_until(Clock::now() + kReleasePollPeriod, has_closed)) return;
    if (is_closed) return send_byte(client);
  }
}

}  // namespace gpunode
