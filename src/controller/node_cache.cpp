#include "controller/node_cache.h"

#include <malloc.h>

#include <ctime>

#include "base/format.h"
#include "base/log.h"
#include "daemon/backoff.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kFirstListPause{1}, kLongestListPause{30};

bool is_gpu_node(const WatchedNode& node) { return node.heartbeat || is_involved(node); }

}  // namespace

void NodeCache::Contents::take(WatchedNode node, bool is_deleted) {
  const auto known = nodes.find(node.name);
  const bool is_known = known != nodes.end();
  // A version that is no number counts as the newer one.
  const std::optional<uint64_t> version = to_unsigned(node.version);
  if (is_known && !is_deleted && version && version <= to_unsigned(known->second.version)) return;
  if (is_involved(node) || (is_known && is_involved(known->second))) ++changes;
  if (is_deleted || !is_gpu_node(node)) {
    nodes.erase(node.name);
  } else {
    WatchedNode& place = nodes[node.name];
    place = std::move(node);
  }
}

void NodeCache::keep_following() {
  const Lifecycle& lifecycle = shared_.lifecycle();
  Backoff pauses(kFirstListPause, kLongestListPause);
  NodesRequest request = request_;
  request.follows = true;
  std::string logged;
  do {
    const Clock::time_point start = Clock::now();
    std::optional<Contents> listing = Contents();
    const Result<void> ended = read_nodes(request, lifecycle, [&](NodeNews news) {
      if (news.node && listing) listing->take(std::move(*news.node), false);
      if (news.node && !listing)
        shared_.edit([&](Contents& all) { all.take(std::move(*news.node), news.is_deleted); });
      if (!news.ends_list || !listing) return;
      log_line("following " + count_of(listing->nodes.size(), "GPU node"));
      shared_.edit([&](Contents& all) {
        all = {.nodes = std::move(listing->nodes),
               .is_current = true,
               .listed = Clock::now(),
               .changes = all.changes + 1};
      });
      listing.reset();
      logged.clear();
      ::malloc_trim(0);
    });
    shared_.edit([](Contents& all) { all.is_current = false; });
    if (!ended && !lifecycle.is_stopped() &&
        std::exchange(logged, ended.error().message) != ended.error().message)
      log_line("API server: " + printable(logged));
    if (Clock::now() - start > 2 * kLongestListPause) pauses.reset();
  } while (lifecycle.sleep_for(pauses.next()));
}

Result<void> NodeCache::catch_up() {
  NodesRequest request = request_;
  request.selector += fmt::format("{}{}", request.selector.empty() ? "" : ",", kRepairingLabel);
  return read_nodes(request, shared_.lifecycle(), [&](NodeNews news) {
    if (news.node) update(std::move(*news.node));
  });
}

// A node that is not known may have been deleted since, and would never leave again.
void NodeCache::update(WatchedNode node) {
  shared_.edit([&](Contents& all) {
    if (all.nodes.contains(node.name)) all.take(std::move(node), false);
  });
}

CachedView NodeCache::view(int64_t agent_timeout) const {
  return shared_.read([&](const Contents& all) {
    CachedView view{.cluster = {.gpu_nodes = std::ssize(all.nodes), .now = std::time(nullptr)},
                    .is_current = all.is_current,
                    .listed = all.listed};
    for (const auto& [name, node] : all.nodes) {
      if (is_involved(node)) view.cluster.nodes.push_back(node);
      if (is_agent_silent(node, agent_timeout, view.cluster.now)) view.silent.push_back(node);
    }
    return view;
  });
}

bool NodeCache::wait_until(Clock::time_point time) {
  return shared_.wait_until(
      time, [&](const Contents& all) { return std::exchange(changes_seen_, all.changes) != all.changes; });
}

}  // namespace gpunode
