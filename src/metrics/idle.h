#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"

// GPUs that a pod or a Slurm job has and does not use, and for how long. `ps` and the exporter share this.
namespace gpunode {

// A namespace or a Slurm account. Both are empty for jobs whose account is not known.
struct IdleTenant {
  std::string pod_namespace, account;
  auto operator<=>(const IdleTenant&) const = default;
  GPUNODE_FIELDS(pod_namespace, account)
};

// A pod or a job that was allocated a device.
struct Allottee {
  IdleTenant tenant;
  std::string pod, job;
  std::optional<int64_t> idle_seconds;  // none unless a daemon has watched the device
  GPUNODE_FIELDS(tenant, pod, job, idle_seconds)

  // "pod ml/train-0" or "job 812".
  [[nodiscard]] std::string label() const;
};

// A whole GPU, or one of its MIG GPU instances.
struct AllottedDevice {
  unsigned gpu = 0;
  std::optional<unsigned> instance;  // the GPU instance's id
  unsigned slot = 0;                 // that instance's place in NVML's list
  std::string uuid;
  Strings aliases;  // what else Slurm may call it
  bool is_unused = false;
  std::vector<Allottee> allottees;
  GPUNODE_FIELDS(gpu, instance, slot, uuid, aliases, is_unused, allottees)

  // The longest that is known among the allottees.
  [[nodiscard]] std::optional<int64_t> idle_seconds() const;
};
using AllottedDevices = std::vector<AllottedDevice>;

struct IdleTotal {
  int64_t devices = 0;
  int64_t unwatched = 0;  // of those, how many have no known duration
  int64_t seconds = 0;    // of the others, added up
};
// A shared device counts once for each tenant that has it.
std::map<IdleTenant, IdleTotal> total_by_tenant(const AllottedDevices& idle);

// Adds up each tenant's idle time from one round of readings to the next.
class IdleMeter {
 public:
  struct Count {
    int64_t devices = 0;  // in the latest round
    Clock::duration time{};
  };

  void add_round(const AllottedDevices& idle, Clock::time_point now);
  [[nodiscard]] const std::map<IdleTenant, Count>& counts() const { return counts_; }

 private:
  std::map<IdleTenant, Count> counts_;
  Clock::time_point latest_;
};

// What the daemons have seen in this boot. Times are seconds since the boot, which setting the clock leaves
// alone.
struct IdleRecord {
  struct Spell {
    std::string device, allottee;
    int64_t since = 0, seen = 0, expires = 0;
    GPUNODE_FIELDS(device, allottee, since, seen, expires)
  };

  std::string schema = "gpunode.idle/1";
  std::string boot;
  std::vector<Spell> spells;
  GPUNODE_FIELDS(schema, boot, spells)

  // Ends the spells of devices in use, and those that nobody renewed in time.
  void end_spells(const AllottedDevices& devices, int64_t now);
  // Begins or renews a spell for each allottee of an unused device.
  void extend_spells(const AllottedDevices& devices, int64_t now, int64_t longest_gap);
  // The devices that are allocated and unused, with the time for which they were seen so.
  [[nodiscard]] AllottedDevices find_idle(AllottedDevices devices) const;
};

}  // namespace gpunode
