#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/format.h"
#include "checks/session.h"

namespace gpunode {
namespace {

// Some thirty times the largest L2 cache, and long enough to hide a launch.
constexpr uint64_t kDeviceBuffer = 4096 * kMebibyte;
constexpr uint64_t kLinkBuffer = 128 * kMebibyte;
constexpr unsigned kPassesPerTiming = 3;

uint64_t buffer_size(const Card& card, uint64_t most) {
  return whole_tiles(std::min<uint64_t>(most, card.memory().free / 4));
}

// In GB/s, for work that moves `bytes`.
double measure_rate(const Session& session, const Card& card, uint64_t bytes,
                    const std::function<void()>& queue_pass) {
  const uint64_t total = bytes * kPassesPerTiming;
  const double seconds =
      card.best_seconds(session.order().effort.timings, std::min(bytes, kLinkBuffer) * kPassesPerTiming, [&] {
        for (unsigned pass = 0; pass < kPassesPerTiming; ++pass) queue_pass();
      });
  return static_cast<double>(total) / 1e9 / seconds;
}

void verify_copy(Card& card, const Buffer& copy, const kernel::Pattern& pattern, Outcome& outcome) {
  card.verify_pattern(copy, pattern);
  const kernel::Tally tally = card.take_tally();
  if (tally.wrong == 0) return;
  outcome.status = CheckStatus::failed;
  outcome.reason = "the copied data has " + describe_wrong_words(tally);
}

// Memory on the other socket can halve the rate. A job's cpuset or a container's seccomp filter may refuse.
bool prefer_numa_node(std::optional<unsigned> node) {
  std::array<unsigned long, 16> mask{};
  constexpr size_t kWordBits = sizeof(unsigned long) * CHAR_BIT;
  if (!node || *node >= (mask.size() - 1) * kWordBits)
    return ::syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0) == 0;
  mask.at(*node / kWordBits) = 1UL << *node % kWordBits;
  return ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.data(), mask.size() * kWordBits) == 0;
}

// What the slot can do, so that a link that trained below it stands out. A guest sees only how the link
// trained, and cannot trust even that.
void describe_link(const Session& session, const TestedGpu& gpu, const Sensors::PcieLink& link,
                   Outcome& outcome) {
  constexpr std::array kGigabytesPerLane = {0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
  const bool is_guest = session.order().virtual_machine;
  const std::optional<unsigned> width =
      !is_guest && gpu.slot_width && link.best_width ? std::min(gpu.slot_width, link.best_width) : link.width;
  const unsigned generation = link.best_generation.value_or(0);
  if (!width || generation == 0 || generation > kGigabytesPerLane.size()) return;
  const double peak = kGigabytesPerLane.at(generation - 1) * *width;
  outcome.traits.push_back(fmt::format("PCIe {}.0 x{}", generation, *width));
  outcome.figures.push_back({"link_peak", peak, "GB/s"});
  outcome.is_like_siblings = !gpu.gpu_instance && (!is_guest || gpu.numa_node);
  if (!is_guest && !gpu.gpu_instance) outcome.peak = peak;
}

bool enable_peer_access(const Card& from, const Card& to) {
  int possible = 0;
  from.call(from.api().cuDeviceCanAccessPeer, &possible, from.device(), to.device());
  if (possible == 0) return false;
  const cuda::Status status = from.attempt(from.api().cuCtxEnablePeerAccess, to.context(), 0U);
  if (status != cuda::kPeerAccessUnsupported) expect_success(from.api().cuCtxEnablePeerAccess.name, status);
  return status == cuda::kSuccess;
}

Outcome copy_to_peer(Session& session, Card& source, Card& destination) {
  const uint64_t bytes = std::min(buffer_size(source, kLinkBuffer), buffer_size(destination, kLinkBuffer));
  const Buffer original = source.allocate(bytes);
  const Buffer copy = destination.allocate(bytes);
  const kernel::Pattern pattern;
  source.write_pattern(original, pattern);
  destination.clear(copy);
  destination.wait();
  const double rate = measure_rate(session, source, bytes, [&] {
    source.call(source.api().cuMemcpyPeerAsync, copy.address, destination.context(), original.address,
                source.context(), bytes, source.stream());
  });
  Outcome outcome{.figures = {{"peer_bandwidth", rate, "GB/s"}}};
  verify_copy(destination, copy, pattern, outcome);
  source.free_buffers();
  destination.free_buffers();
  return outcome;
}

}  // namespace

Outcome test_device_bandwidth(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  const uint64_t bytes = buffer_size(card, kDeviceBuffer);
  const Buffer original = card.allocate(bytes);
  const Buffer copy = card.allocate(bytes);
  const kernel::Pattern pattern;
  card.write_pattern(original, pattern);
  card.clear(copy);
  // A copy reads and writes each byte.
  const double copying = measure_rate(session, card, 2 * bytes, [&] {
    card.spread("copy_cells", copy.tiles(),
                kernel::CopyJob{original.as<kernel::Cell>(), copy.as<kernel::Cell>(), copy.tiles()});
  });
  const double reading = measure_rate(session, card, bytes, [&] { card.verify_pattern(copy, pattern); });
  const double by_driver = measure_rate(session, card, 2 * bytes, [&] {
    card.call(card.api().cuMemcpyDtoDAsync_v2, copy.address, original.address, bytes, card.stream());
  });
  Sensors sensors = session.sensors(gpus.front());
  Outcome outcome = begin_speed_outcome(sensors, gpus.front());
  outcome.figures = {{"memory_bandwidth", std::max(reading, copying), "GB/s"},
                     {"memory_read", reading, "GB/s"},
                     {"memory_copy", copying, "GB/s"},
                     {"driver_copy", by_driver, "GB/s"}};
  verify_copy(card, copy, pattern, outcome);
  card.free_buffers();

  // Two transfers a cycle. A MIG instance has a share of the bus, and unified memory has other users.
  const double peak =
      2e3 * card.attribute(cuda::kMemoryKilohertz) * card.attribute(cuda::kMemoryBusBits) / 8 / 1e9;
  if (peak > 0 && !gpus.front().gpu_instance && card.attribute(cuda::kIntegrated) == 0) {
    outcome.figures.push_back({"memory_peak", peak, "GB/s"});
    if (outcome.is_like_siblings && outcome.traits.empty()) outcome.peak = peak;
  }
  return outcome;
}

Outcome test_host_bandwidth(Session& session, const std::vector<TestedGpu>& gpus) {
  const TestedGpu& gpu = gpus.front();
  Card& card = session.card(gpu);
  const cuda::Library& api = card.api();
  const uint64_t bytes = buffer_size(card, kLinkBuffer);
  const Buffer original = card.allocate(bytes);
  const Buffer copy = card.allocate(bytes);
  const bool is_near = prefer_numa_node(gpu.numa_node);
  void* pinned = nullptr;
  card.call(api.cuMemHostAlloc, &pinned, bytes, 0U);
  prefer_numa_node(std::nullopt);

  const kernel::Pattern pattern;
  card.write_pattern(original, pattern);
  card.clear(copy);
  const double out = measure_rate(session, card, bytes, [&] {
    card.call(api.cuMemcpyDtoHAsync_v2, pinned, original.address, bytes, card.stream());
  });
  const double in = measure_rate(session, card, bytes, [&] {
    card.call(api.cuMemcpyHtoDAsync_v2, copy.address, pinned, bytes, card.stream());
  });
  Outcome outcome{.figures = {{"host_to_device", in, "GB/s"}, {"device_to_host", out, "GB/s"}}};
  if (card.attribute(cuda::kIntegrated) == 0)
    describe_link(session, gpu, session.sensors(gpu).pcie_link(), outcome);
  if (gpu.numa_node && !is_near) outcome.traits.push_back(fmt::format("NUMA node {}", *gpu.numa_node));
  verify_copy(card, copy, pattern, outcome);
  card.free_buffers();
  card.call(api.cuMemFreeHost, pinned);
  return outcome;
}

Outcome test_peer_bandwidth(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& source = session.card(gpus.front());
  Card& destination = session.card(gpus.back());
  if (!enable_peer_access(source, destination))
    return {.status = CheckStatus::skipped, .reason = "no peer access between these GPUs"};
  const bool both_ways = enable_peer_access(destination, source);
  Outcome outcome = copy_to_peer(session, source, destination);
  // A GPU without an NVSwitch can have only eight peers at a time.
  source.call(source.api().cuCtxDisablePeerAccess, destination.context());
  if (both_ways) destination.call(destination.api().cuCtxDisablePeerAccess, source.context());

  // Over PCIe, healthy pairs differ several times over with the path between them. Without an NVSwitch, some
  // pairs have one NVLink and others two.
  Sensors sensors = session.sensors(gpus.front());
  if (sensors.has_nvlink_to(session.sensors(gpus.back()))) {
    const size_t links = sensors.direct_nvlinks_to(gpus.back().address);
    outcome.traits = {links == 0 ? "NVSwitch" : count_of(links, "NVLink")};
    outcome.is_like_siblings = true;
  } else {
    outcome.traits = {"PCIe"};
  }
  return outcome;
}

}  // namespace gpunode
