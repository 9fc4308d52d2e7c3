#include "agent/gpu_health_state.h"

#include <algorithm>

namespace gpunode {
namespace {

constexpr int64_t kScansToReturn = 2;

}  // namespace

void GpuHealthState::withdraw(const Notices& notices) {
  Strings done;  // the root cause comes first, and is the one that stays
  for (const Notice& notice : notices) {
    for (const std::string& address : notice.withdraws) {
      if (!has(done, address)) withdrawn[address] = {.cause = notice};
      done.push_back(address);
    }
  }
}

Strings GpuHealthState::apply(const NodeScan& scan) {
  if (!scan.gpus.empty() || scan.has_no_gpu) {
    std::erase_if(withdrawn, [&](const auto& entry) {
      return std::ranges::count(scan.gpus, entry.first, &ScannedGpu::address) == 0;
    });
  }
  // While the policy cannot be read, a fault that only it makes an error would pass for gone.
  const bool has_policy = scan.diagnosis.policy_error.empty();
  Strings returned;
  for (const ScannedGpu& card : scan.gpus) {
    const auto entry = withdrawn.find(card.address);
    if (entry != withdrawn.end())
      entry->second.clean_scans = card.answered && has_policy ? entry->second.clean_scans + 1 : 0;
  }
  withdraw(scan.notices);
  std::erase_if(withdrawn, [&](const auto& entry) {
    if (entry.second.clean_scans >= kScansToReturn && entry.second.cause.id != kNotPrepared)
      returned.push_back(entry.first);
    return entry.second.clean_scans >= kScansToReturn;
  });
  unsaved_faults = scan.diagnosis.unsaved_faults;
  injection = scan.injection;
  return returned;
}

bool GpuHealthState::awaits_confirmation() const {
  return std::ranges::any_of(withdrawn, [](const auto& entry) { return entry.second.clean_scans > 0; });
}

bool GpuHealthState::has_withdrawn(const Strings& addresses) const {
  return std::ranges::all_of(addresses, [&](const std::string& address) {
    return withdrawn.contains(address) && withdrawn.at(address).clean_scans == 0;
  });
}

}  // namespace gpunode
