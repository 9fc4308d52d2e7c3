#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "agent/device_plugin/advertised_devices.h"
#include "daemon/backoff.h"
#include "net/grpc_server.h"

namespace gpunode {

// One resource's socket, and its registration with the kubelet, which is renewed when the kubelet restarts.
class Endpoint {
 public:
  Endpoint(const Host& host, std::string resource_name);
  Endpoint(const Endpoint&) = delete;
  Endpoint(Endpoint&&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  Endpoint& operator=(Endpoint&&) = delete;
  ~Endpoint();

  // `advertised` must contain this endpoint's resource.
  void set_devices(std::shared_ptr<const AdvertisedDevices> advertised);
  void add_waits(std::vector<pollfd>& waits) const;
  // Answers the pending calls.
  void serve();
  // Listens and registers again if needed. Returns false if another plugin has taken the socket.
  bool ensure_registered();
  [[nodiscard]] bool is_watched() const {
    return server_ && server_->has_open_stream() && !registration_.valid();
  }

 private:
  [[nodiscard]] const Resource& resource() const;
  [[nodiscard]] bool owns_socket() const;
  [[nodiscard]] std::string own_registration() const;
  void hand_over();
  Result<void> listen();
  void keep_registered();
  void log_state(const std::string& state);

  const Host* host_;
  std::string name_, path_;
  std::shared_ptr<const AdvertisedDevices> advertised_;
  std::string published_list_;  // the list that was last published
  std::string socket_stamp_, kubelet_stamp_, logged_;
  Backoff retries_;
  Clock::time_point next_try_;
  // The kubelet calls the plugin back before it answers Register, so that call runs in its own thread.
  std::future<Result<std::string>> registration_;
  std::optional<GrpcServer> server_;  // last, so that it is closed first, which ends a pending Register call
};

}  // namespace gpunode
