#include "agent/plugin_server.h"

#include <sys/eventfd.h>

#include <algorithm>

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kTendingWhileWatched{1000}, kTendingUntilWatched{100};

}  // namespace

PluginServer::PluginServer(const Host& host, Log log)
    : host_(&host),
      log_(std::move(log)),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

PluginServer::~PluginServer() {
  thread_.request_stop();
  ::eventfd_write(bell_.get(), 1);
}

void PluginServer::set_offer(PluginOffer offer) {
  const std::scoped_lock lock(mutex_);
  new_offer_ = std::make_shared<const PluginOffer>(std::move(offer));
  ::eventfd_write(bell_.get(), 1);
}

void PluginServer::adopt_offer(Endpoints& endpoints) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const PluginOffer> offer = std::move(new_offer_);
  lock.unlock();
  if (!offer) return;
  std::erase_if(endpoints, [&](const auto& entry) {
    return std::ranges::count(offer->resources, entry.first, &Resource::name) == 0;
  });
  for (const Resource& resource : offer->resources)
    endpoints.try_emplace(resource.name, *host_, resource.name, log_).first->second.set_offer(offer);
}

void PluginServer::run(const std::stop_token& stop) {
  Endpoints endpoints;
  Clock::time_point tended;
  std::vector<pollfd> waits;
  while (!stop.stop_requested()) {
    if (eventfd_t rings = 0; ::eventfd_read(bell_.get(), &rings) == 0) {
      adopt_offer(endpoints);
      tended = {};
    }
    for (auto& [name, endpoint] : endpoints) endpoint.serve();
    const bool all_watched =
        std::ranges::all_of(endpoints, [](const auto& entry) { return entry.second.is_watched(); });
    const std::chrono::milliseconds period = all_watched ? kTendingWhileWatched : kTendingUntilWatched;
    if (Clock::now() >= tended + period) {
      bool displaced = false;
      for (auto& [name, endpoint] : endpoints) displaced = !endpoint.tend() || displaced;
      displaced_ = displaced;
      tended = Clock::now();
    }
    waits = {{.fd = bell_.get(), .events = POLLIN}};
    for (const auto& [name, endpoint] : endpoints) endpoint.add_waits(waits);
    ::poll(waits.data(), waits.size(), stop.stop_requested() ? 0 : static_cast<int>(period.count()));
  }
}

}  // namespace gpunode
