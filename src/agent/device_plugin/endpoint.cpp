#include "agent/device_plugin/endpoint.h"

#include <algorithm>
#include <thread>

#include "agent/device_plugin/plugin_calls.h"
#include "agent/device_plugin/plugin_names.h"
#include "base/format.h"
#include "base/log.h"
#include "base/path.h"
#include "host/write.h"
#include "net/grpc_client.h"
#include "net/unix_socket.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kFirstRetry{100}, kLongestRetry{5000}, kRegisterTimeout{5000};
// How long the kubelet gets, after a registration, to open its ListAndWatch stream.
constexpr std::chrono::seconds kStreamOpenTimeout{2};
constexpr std::chrono::milliseconds kHandOverDelay{500};

std::string kubelet_socket() { return join_path(kPluginDirectory, "kubelet.sock"); }

}  // namespace

// The socket has the same name as that of NVIDIA's plugin, so that only one of the two serves at a time.
Endpoint::Endpoint(const Host& host, std::string resource_name)
    : host_(&host),
      name_(std::move(resource_name)),
      path_(fmt::format("{}/nvidia-{}.sock", kPluginDirectory, cut(name_, "/").second)),
      retries_(kFirstRetry, kLongestRetry) {}

Endpoint::~Endpoint() {
  if (owns_socket()) std::ignore = remove_entry(*host_, path_);
}

const Resource& Endpoint::resource() const {
  return *std::ranges::find(advertised_->resources, name_, &Resource::name);
}

// Comparing stamps is safe: while the socket is open, its inode number cannot be reused.
bool Endpoint::owns_socket() const { return server_ && stamp_of(*host_, path_) == socket_stamp_; }

void Endpoint::set_devices(std::shared_ptr<const AdvertisedDevices> advertised) {
  advertised_ = std::move(advertised);
  std::string devices = device_list(*advertised_, resource());
  if (server_ && devices != published_list_) server_->publish(devices);
  published_list_ = std::move(devices);
}

void Endpoint::add_waits(std::vector<pollfd>& waits) const {
  if (server_) server_->add_waits(waits);
}

void Endpoint::serve() {
  if (server_) server_->advance();
}

void Endpoint::log_state(const std::string& state) {
  if (std::exchange(logged_, state) != state) log_line(fmt::format("{}: {}", name_, state));
}

std::string Endpoint::own_registration() const { return register_request(resource(), base_name(path_)); }

// Registers the socket once more, on behalf of the plugin that took it. When our stream ends, the kubelet
// drops whichever plugin then has the resource's name, even the new one.
void Endpoint::hand_over() {
  std::this_thread::sleep_for(kHandOverDelay);
  if (const Result<UniqueFd> kubelet = connect_under(*host_, kubelet_socket()))
    std::ignore = call_grpc(*kubelet, kRegisterMethod, own_registration(), Clock::now() + kRegisterTimeout);
}

Result<void> Endpoint::listen() {
  const bool was_watched = is_watched();
  server_.reset();
  if (listener_at(*host_, path_)) {
    if (was_watched) hand_over();
    return fail("another device plugin has taken " + path_, EADDRINUSE);
  }
  std::ignore = remove_entry(*host_, path_);
  Result<UniqueFd> socket = listen_under(*host_, path_);
  if (!socket) return fail(socket.error());
  socket_stamp_ = stamp_of(*host_, path_);
  kubelet_stamp_.clear();
  server_.emplace(std::move(*socket), [this](std::string_view method, std::string_view request) {
    return answer_plugin_call(*advertised_, resource(), method, request);
  });
  return {};
}

void Endpoint::keep_registered() {
  if (registration_.valid()) {
    if (registration_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    const Result<std::string> reply = registration_.get();
    log_state(reply ? "registered with the kubelet"
                    : "registering with the kubelet failed: " + reply.error().message);
    next_try_ = Clock::now() + (reply ? kStreamOpenTimeout : Clock::duration()) + retries_.next();
  }
  if (is_watched()) return retries_.reset();
  const std::string kubelet = kubelet_socket();
  const std::string stamp = stamp_of(*host_, kubelet);
  if (std::exchange(kubelet_stamp_, stamp) == stamp && Clock::now() < next_try_) return;
  Result<UniqueFd> connection = connect_under(*host_, kubelet);
  if (!connection) return log_state("waiting for the kubelet to listen on " + kubelet);
  const std::string request = own_registration();
  logged_ = logged_.starts_with("registered") ? "" : logged_;  // log every registration
  registration_ = std::async(std::launch::async, [socket = std::move(*connection), request] {
    return call_grpc(socket, kRegisterMethod, request, Clock::now() + kRegisterTimeout);
  });
}

bool Endpoint::ensure_registered() {
  // The kubelet deletes every socket when it starts.
  if (const Result<void> listening = owns_socket() ? Result<void>() : listen(); !listening) {
    log_state(listening.error().is_absence()
                  ? fmt::format("waiting for the kubelet to make {}", kPluginDirectory)
                  : listening.error().message);
    return listening.error().code != EADDRINUSE;
  }
  keep_registered();
  return true;
}

}  // namespace gpunode
