#include "agent/device_plugin/preference.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

namespace gpunode {
namespace {

constexpr size_t kMostCandidates = 16;  // every subset is tried
constexpr int64_t kNvLinkScore = 100;

// Scores the PCIe path between two GPUs, from 10 (on different CPUs) to 50 (under one switch).
int64_t pcie_closeness(const ScannedGpu& one, const ScannedGpu& other) {
  const auto [rest, other_rest] = std::ranges::mismatch(one.pci_route, other.pci_route);
  const auto shared = rest - one.pci_route.begin();
  if (shared == 0) return one.numa_node && one.numa_node == other.numa_node ? 20 : 10;
  if (shared == 1) return 30;  // the host bridge
  return one.pci_route.end() - rest <= 2 && other.pci_route.end() - other_rest <= 2 ? 50 : 40;
}

int64_t closeness(const std::vector<ScannedGpu>& gpus, const ScannedGpu& one, const ScannedGpu& other) {
  return kNvLinkScore * nvlinks_between(gpus, one, other) + pcie_closeness(one, other);
}

// Picks the set with the best links, always including the first `fixed` ids. A tie goes to the set that
// leaves the remaining GPUs best linked.
Strings best_linked(const AdvertisedDevices& advertised, const Resource& resource, Strings ids, size_t fixed,
                    size_t count) {
  if (ids.size() > kMostCandidates) ids.resize(std::max(count, kMostCandidates));
  if (ids.size() <= count) return ids;
  struct Pair {
    uint32_t members;
    int64_t score;
  };
  std::vector<Pair> pairs;
  const auto gpu_at = [&](size_t at) -> const ScannedGpu& {
    return advertised.gpus[resource.find(ids[at])->gpu_index];
  };
  for (size_t one = 0; one < ids.size(); ++one) {
    for (size_t other = 0; other < one; ++other)
      pairs.push_back({1U << one | 1U << other, closeness(advertised.gpus, gpu_at(one), gpu_at(other))});
  }
  const uint32_t taken = (1U << fixed) - 1;
  uint32_t best = 0;
  std::pair<int64_t, int64_t> best_score{-1, 0};
  for (uint32_t set = 0; set < 1U << ids.size(); ++set) {
    if (std::cmp_not_equal(std::popcount(set), count) || (set & taken) != taken) continue;
    std::pair<int64_t, int64_t> score;  // of the links inside the set, and of those among the rest
    for (const Pair& pair : pairs) {
      score.first += (set & pair.members) == pair.members ? pair.score : 0;
      score.second += (set & pair.members) == 0 ? pair.score : 0;
    }
    if (score > best_score) std::tie(best, best_score) = std::pair(set, score);
  }
  Strings chosen;
  for (size_t at = 0; at < ids.size(); ++at) {
    if ((best >> at & 1U) != 0) chosen.push_back(ids[at]);
  }
  return chosen;
}

// Picks one device at a time, from the GPU with the fewest in use, or with the most if the policy is packed.
Strings balanced(const AdvertisedDevices& advertised, const Resource& resource, const Strings& ids,
                 size_t fixed, size_t count) {
  std::map<size_t, int64_t> in_use;
  std::map<size_t, Views> spare;
  for (const AdvertisedUnit& one : resource.units) in_use[one.gpu_index] += resource.replicas;
  for (size_t at = ids.size(); at-- > fixed;) {
    const size_t gpu = resource.find(ids[at])->gpu_index;
    spare[gpu].push_back(ids[at]);
    --in_use[gpu];
  }
  if (advertised.uses_mps(resource)) {
    // A container can use one MPS daemon.
    std::erase_if(spare, [&](const auto& gpu) {
      return gpu.second.size() < count - fixed ||
             (fixed > 0 && gpu.first != resource.find(ids.front())->gpu_index);
    });
  }
  const int64_t order = advertised.config.sharing_policy == SharingPolicy::packed ? -1 : 1;
  Strings chosen(ids.begin(), std::next(ids.begin(), static_cast<ptrdiff_t>(fixed)));
  while (chosen.size() < count && !spare.empty()) {
    const auto next =
        std::ranges::min_element(spare, {}, [&](const auto& gpu) { return order * in_use[gpu.first]; });
    chosen.emplace_back(next->second.back());
    ++in_use[next->first];
    next->second.pop_back();
    if (advertised.uses_mps(resource)) std::erase_if(spare, [&](const auto& gpu) { return &gpu != &*next; });
    if (next->second.empty()) spare.erase(next);
  }
  return chosen;
}

}  // namespace

Strings prefer_devices(const AdvertisedDevices& advertised, const Resource& resource, const Views& available,
                       const Views& required, size_t count) {
  // The kubelet lists the ids in no fixed order, so sort them. If the answer is short, it picks the rest
  // itself.
  const std::set<std::string_view> must(required.begin(), required.end());
  const std::set<std::string_view> may(available.begin(), available.end());
  Strings ids;
  for (const std::string_view id : must) {
    if (resource.find(id) != nullptr) ids.emplace_back(id);
  }
  const size_t fixed = ids.size();
  if (fixed >= count) return ids;
  for (const std::string_view id : may) {
    const AdvertisedUnit* one = resource.find(id);
    if (one != nullptr && one->healthy && !must.contains(id)) ids.emplace_back(id);
  }
  const bool are_whole = resource.replicas == 1 && resource.units.front().unit.profile.empty();
  return are_whole ? best_linked(advertised, resource, std::move(ids), fixed, count)
                   : balanced(advertised, resource, ids, fixed, count);
}

}  // namespace gpunode
