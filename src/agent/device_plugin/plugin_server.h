#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "agent/device_plugin/endpoint.h"

namespace gpunode {

// Serves the advertised devices to the kubelet, in its own thread, so that no other work delays an answer.
class PluginServer {
 public:
  PluginServer(const Host& host);
  PluginServer(const PluginServer&) = delete;
  PluginServer(PluginServer&&) = delete;
  PluginServer& operator=(const PluginServer&) = delete;
  PluginServer& operator=(PluginServer&&) = delete;
  ~PluginServer();

  void set_offer(AdvertisedDevices advertised);
  // Whether another plugin has taken one of the sockets.
  [[nodiscard]] bool is_displaced() const { return displaced_; }

 private:
  using Endpoints = std::map<std::string, Endpoint>;

  void run(const std::stop_token& stop);
  void apply_pending(Endpoints& endpoints);

  const Host* host_;
  UniqueFd wakeup_fd_;
  std::mutex mutex_;
  std::shared_ptr<const AdvertisedDevices> pending_;
  std::atomic<bool> displaced_ = false;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace gpunode
