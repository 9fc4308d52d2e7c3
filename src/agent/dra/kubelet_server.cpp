#include "agent/dra/kubelet_server.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <set>

#include "agent/dra/kubelet_messages.h"
#include "base/format.h"
#include "base/path.h"
#include "daemon/status_line.h"
#include "host/write.h"
#include "net/grpc_server.h"
#include "net/unix_socket.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kSocketCheckPeriod{1000};
// After 30 s without news, the kubelet takes a device's health for unknown.
constexpr std::chrono::seconds kHealthRepeatPeriod{10};

// A socket that it made, and removes.
class OwnSocket {
 public:
  OwnSocket(const Host& host, const std::string& path, UniqueFd listener, GrpcHandler handler)
      : server(std::move(listener), std::move(handler)),
        host_(&host),
        path_(path),
        stamp_(stamp_of(host, path)) {}
  OwnSocket(const OwnSocket&) = delete;
  OwnSocket(OwnSocket&&) = delete;
  OwnSocket& operator=(const OwnSocket&) = delete;
  OwnSocket& operator=(OwnSocket&&) = delete;
  ~OwnSocket() {
    if (is_in_place()) std::ignore = remove_entry(*host_, path_);
  }

  [[nodiscard]] bool is_in_place() const { return stamp_of(*host_, path_) == stamp_; }

  GrpcServer server;

 private:
  const Host* host_;
  std::string path_, stamp_;
};

class KubeletServer {
 public:
  explicit KubeletServer(DraShared& shared) : shared_(&shared), host_(shared.context.host) {}

  void run() {
    Clock::time_point next_check;
    while (!shared_->context.lifecycle->is_stopped()) {
      eventfd_t wakeups = 0;
      const bool has_news = ::eventfd_read(shared_->server_wakeup_fd(), &wakeups) == 0;
      if (has_news) deliver_replies();
      if (has_news || Clock::now() >= next_health_) send_health();
      for (OwnSocket& socket : sockets_) socket.server.advance();
      if (Clock::now() >= next_check || (has_news && sockets_.empty())) {
        check_sockets();
        next_check = Clock::now() + kSocketCheckPeriod;
      }
      std::vector<pollfd> waits = {{.fd = shared_->server_wakeup_fd(), .events = POLLIN},
                                   {.fd = shared_->context.lifecycle->stop_fd(), .events = POLLIN}};
      for (const OwnSocket& socket : sockets_) socket.server.add_waits(waits);
      ::poll(waits.data(), waits.size(), static_cast<int>(kSocketCheckPeriod.count()));
    }
  }

 private:
  void deliver_replies() {
    std::map<uint64_t, std::string> replies;
    shared_->state.edit([&](DraState& state) { replies.swap(state.replies); });
    for (const auto& [ticket, message] : replies) {
      --unanswered_;
      for (OwnSocket& socket : sockets_) socket.server.finish(ticket, message);
    }
  }

  [[nodiscard]] std::string health() const {
    const auto [node, claims] =
        shared_->state.read([](const DraState& state) { return std::pair(state.node, state.claims); });
    return health_message(*node, claims, shared_->context.node_name);
  }

  void send_health() {
    next_health_ = Clock::now() + kHealthRepeatPeriod;
    for (OwnSocket& socket : sockets_) {
      if (socket.server.has_open_stream()) socket.server.publish(health());
    }
  }

  void take_registration(const Result<void>& status) {
    shared_->state.edit([&](DraState& state) {
      state.is_registered = status.has_value();
      ++state.registrations;
    });
    if (status) log_line(fmt::format("{}: registered with the kubelet", kDraDriver));
    shared_->tell("dra-not-registered",
                  status ? ""
                         : "the kubelet refuses the DRA driver, which needs Kubernetes 1.34 or later: " +
                               status.error().message,
                  true);
  }

  GrpcReply pass_on(bool prepares, std::string_view request) {
    const Result<PreparedClaims> claims = decode_claims_request(request);
    if (!claims) return {.status = GrpcStatus::invalid_argument, .message = claims.error().message};
    for (const PreparedClaim& claim : *claims) {
      if (prepares) asked_for_.insert(claim.uid);
      if (!prepares) asked_for_.erase(claim.uid);
    }
    const uint64_t ticket = ++tickets_;
    ++unanswered_;
    shared_->state.edit([&](DraState& state) {
      state.calls.push_back({.ticket = ticket, .prepares = prepares, .claims = *claims});
    });
    return {.ticket = ticket};
  }

  GrpcReply answer(std::string_view method, std::string_view request) {
    if (method == kGetInfoMethod) return {.message = plugin_info_message(endpoint_)};
    if (method == kHealthMethod) return {.message = health(), .stays_open = true};
    if (method == kPrepareMethod || method == kUnprepareMethod)
      return pass_on(method == kPrepareMethod, request);
    if (method != kNotifyMethod)
      return {.status = GrpcStatus::unimplemented,
              .message = "gpunode has no method " + shorten(method, 100)};
    take_registration(decode_registration_status(request));
    return {};
  }

  Result<void> listen_at(const std::string& path) {
    Result<UniqueFd> listener =
        remove_entry(*host_, path).and_then([&] { return listen_under(*host_, path); });
    if (!listener) return fail(listener.error());
    sockets_.emplace_back(
        *host_, path, std::move(*listener),
        [this](std::string_view method, std::string_view request) { return answer(method, request); });
    return {};
  }

  // The registration's socket comes last, since the kubelet calls as soon as it sees that.
  Result<void> listen(const std::string& root, const std::string& registration) {
    if (!host_->exists(parent_of(registration)))
      return fail("waiting for the kubelet to make " + parent_of(registration));
    endpoint_ = fmt::format("{}/plugins/{}/dra.sock", root, kDraDriver);
    return make_directories(*host_, parent_of(endpoint_))
        .and_then([&](const UniqueFd& /*directory*/) { return listen_at(endpoint_); })
        .and_then([&] { return listen_at(registration); });
  }

  // NVIDIA's driver may put its pod's UID into the socket's name.
  [[nodiscard]] std::string find_rival(const std::string& registration) const {
    for (const std::string& path : host_->glob(replace_all(registration, "-reg.sock", "*-reg.sock"))) {
      if ((path != registration || sockets_.empty()) && listener_at(*host_, path)) return path;
    }
    return {};
  }

  void check_sockets() {
    // The kubelet also gives back a claim that it could not prepare, and its pod cannot end before that.
    const bool is_needed =
        !asked_for_.empty() || unanswered_ > 0 || shared_->state.read([](const DraState& state) {
          return state.takes_claims || !state.claims.empty() || !state.are_claims_known;
        });
    const bool had_sockets = !sockets_.empty();
    if (!std::ranges::all_of(sockets_, &OwnSocket::is_in_place)) sockets_.clear();
    const std::string root = shared_->kubelet_root();
    const std::string registration = fmt::format("{}/plugins_registry/{}-reg.sock", root, kDraDriver);
    const std::string rival = find_rival(registration);
    if (!is_needed || !rival.empty()) sockets_.clear();
    if (std::exchange(rival_, rival) != rival || (had_sockets && sockets_.empty())) {
      shared_->state.edit([&](DraState& state) {
        state.is_registered = state.is_registered && !sockets_.empty();
        state.has_rival = !rival.empty();
      });
    }
    shared_->tell("another-dra-driver",
                  rival.empty() || !is_needed
                      ? ""
                      : fmt::format("another DRA driver answers on {}, so gpunode offers nothing to "
                                    "claims until it is gone",
                                    rival),
                  false);
    if (!is_needed) shared_->tell("dra-not-registered", "", true);
    if (!is_needed || !rival.empty() || !sockets_.empty()) return;
    const Result<void> listening = listen(root, registration);
    if (!listening) sockets_.clear();
    status_.set(listening ? "" : fmt::format("{}: {}", kDraDriver, listening.error().message));
  }

  DraShared* shared_;
  const Host* host_;
  std::string endpoint_;
  std::optional<std::string> rival_;
  std::set<std::string> asked_for_;  // UIDs
  uint64_t tickets_ = 0, unanswered_ = 0;
  Clock::time_point next_health_;
  StatusLine status_;
  std::list<OwnSocket> sockets_;
};

}  // namespace

void keep_serving_kubelet(DraShared& shared) { KubeletServer(shared).run(); }

}  // namespace gpunode
