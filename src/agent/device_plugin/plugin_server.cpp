#include "agent/device_plugin/plugin_server.h"

#include <sys/eventfd.h>

#include <algorithm>

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kCheckPeriodWhileWatched{1000}, kCheckPeriodUntilWatched{100};

}  // namespace

PluginServer::PluginServer(const Host& host)
    : host_(&host),
      wakeup_fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

PluginServer::~PluginServer() {
  thread_.request_stop();
  ::eventfd_write(wakeup_fd_.get(), 1);
}

void PluginServer::set_offer(AdvertisedDevices advertised) {
  const std::scoped_lock lock(mutex_);
  pending_ = std::make_shared<const AdvertisedDevices>(std::move(advertised));
  ::eventfd_write(wakeup_fd_.get(), 1);
}

void PluginServer::apply_pending(Endpoints& endpoints) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const AdvertisedDevices> advertised = std::move(pending_);
  lock.unlock();
  if (!advertised) return;
  std::erase_if(endpoints, [&](const auto& entry) {
    return std::ranges::count(advertised->resources, entry.first, &Resource::name) == 0;
  });
  for (const Resource& resource : advertised->resources)
    endpoints.try_emplace(resource.name, *host_, resource.name).first->second.set_devices(advertised);
}

void PluginServer::run(const std::stop_token& stop) {
  Endpoints endpoints;
  Clock::time_point last_check;
  std::vector<pollfd> waits;
  while (!stop.stop_requested()) {
    if (eventfd_t wakeups = 0; ::eventfd_read(wakeup_fd_.get(), &wakeups) == 0) {
      apply_pending(endpoints);
      last_check = {};
    }
    for (auto& [name, endpoint] : endpoints) endpoint.serve();
    const bool all_watched =
        std::ranges::all_of(endpoints, [](const auto& entry) { return entry.second.is_watched(); });
    const std::chrono::milliseconds period =
        all_watched ? kCheckPeriodWhileWatched : kCheckPeriodUntilWatched;
    if (Clock::now() >= last_check + period) {
      bool displaced = false;
      for (auto& [name, endpoint] : endpoints) displaced = !endpoint.ensure_registered() || displaced;
      displaced_ = displaced;
      last_check = Clock::now();
    }
    waits = {{.fd = wakeup_fd_.get(), .events = POLLIN}};
    for (const auto& [name, endpoint] : endpoints) endpoint.add_waits(waits);
    ::poll(waits.data(), waits.size(), stop.stop_requested() ? 0 : static_cast<int>(period.count()));
  }
}

}  // namespace gpunode
