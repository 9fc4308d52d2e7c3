#include "network_check/network_check.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <tuple>

#include "driver/driver_limits.h"
#include "network_check/participant.h"

namespace gpunode {
namespace {

LocalNode survey_for(const NetworkCheckRequest& request) {
  const Launch& launch = request.launch;
  return survey_local_node(
      request.node, std::min({Seconds(kSilenceToActOn), launch.join_timeout * 0.8, launch.timeout * 0.8}));
}

// At the coordinator's address if that is given as one of this node's, and otherwise at all.
Result<Listener> listen_for_ranks(const Launch& launch) {
  if (launch.size == 1) return listen_on({.host = "127.0.0.1", .port = 0});
  if (const Result<ListenAddress> named = ListenAddress::parse(launch.host)) {
    Result<Listener> listener = listen_on({.host = named->host, .port = launch.port});
    if (listener || listener.error().code != EADDRNOTAVAIL) return listener;
  }
  return listen_on({.port = launch.port});
}

}  // namespace

Result<NetworkRun> lead_network_check(NetworkCheckRequest request) {
  Result<Listener> listener =
      reserve_descriptors(request.launch.size).and_then([&] { return listen_for_ranks(request.launch); });
  if (!listener) return fail(listener.error());
  Launch own = request.launch;
  own.host = listener->address.host.empty() ? "127.0.0.1" : listener->address.host;
  own.port = listener->address.port;

  std::mutex guard;
  std::string address;
  request.coordinator.on_joined = [&](const std::string& reached) {
    const std::scoped_lock lock(guard);
    address = reached;
  };
  // This node takes part as any other does, and the run tells how it fared.
  const std::jthread own_rank([&] {
    std::ignore = take_part(own, survey_for(request), [&] {
      const std::scoped_lock lock(guard);
      return address;
    });
  });
  return coordinate(request.launch, std::move(*listener), request.coordinator);
}

Result<void> join_network_check(const NetworkCheckRequest& request) {
  return take_part(request.launch, survey_for(request));
}

}  // namespace gpunode
