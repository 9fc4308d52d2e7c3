#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "driver/driver_limits.h"
#include "snapshot/snapshot.h"

namespace gpunode {

enum class Scope : uint8_t {
  everything,  // for doctor and snapshot
  gpus,
  network,    // the adapters alone
  processes,  // its cost follows the GPU processes, not the node's
  holders,    // those, and whatever has a device open
};

struct CollectRequest {
  std::string root = "/", driver_root;
  Target target;
  Scope scope = Scope::everything;
  std::optional<WorkloadQuestion> workloads;  // without it, no environment is judged

  // For the whole look. Without one, files get 10 s, and the driver is waited for while it keeps answering.
  std::optional<Seconds> timeout;
  Clock::duration silence_of_a_hang = kSilenceOfAHang;  // where there is no timeout
  std::vector<unsigned> left_out;                       // GPUs that NVML is not asked about
  std::function<void(const std::string&)> on_wait;      // as in DriverLimits

  std::optional<Policy> policy;  // in place of the node's own file
  KernelLog unsaved_faults;      // that the caller remembers, beside the node

  [[nodiscard]] Clock::duration longest_time() const;
};

// Looks at the node through workers. Whatever is not there by the timeout is marked as unreadable.
Snapshot collect(const CollectRequest& request);

// The node's own policy file. Without one, the policy is empty.
Policy read_site_policy(const Host& host);

// Why NVML must not be loaded, judging by the system job's sections; "" if it may be.
std::string why_not_ask_driver(const Snapshot& snapshot);

}  // namespace gpunode
