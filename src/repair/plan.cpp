#include "repair/plan.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/version.h"
#include "driver/nvml_api.h"
#include "host/boot.h"

namespace gpunode {
namespace {

constexpr int64_t kDaySeconds = 86'400;
constexpr size_t kMostIncidentsOfNodeInADay = 2;
constexpr size_t kMostIncidentsOfGpu = 3;  // within kHistoryDays
// One reset is the rule. The second is for a first that was interrupted, or refused for an open device.
constexpr int64_t kMostResetsStarted = 2;
constexpr int64_t kTimeToRebootSeconds = 1800;

// What is wrong with one GPU, or with all.
struct Ailment {
  std::string cause;
  Cure cure = Cure::none;
};
using Ailments = std::map<std::string, Ailment>;  // by address, as in GpuRepair

// gpunode resets and reboots only for faults of the hardware and the firmware.
Cure automatic_cure(Layer layer, Cure cure) {
  return layer <= Layer::kernel && (cure == Cure::reset || cure == Cure::reboot) ? cure : Cure::person;
}

bool warns_of_reset(const Finding& finding, const std::string& gpu) {
  return finding.severity == Severity::warning && finding.effect.cure == Cure::reset &&
         has(finding.subjects, gpu);
}

// `picky` are the GPUs for which a warning that asks for a reset counts too.
Ailments find_ailments(const Snapshot& snapshot, Report report, const Strings& picky, Seconds least_silence) {
  std::erase_if(report.unranked, [](const Finding& finding) { return finding.id == kRepairUnfinished; });
  Ailments ailments;
  const auto add = [&](const std::string& gpu, const std::string& cause, Cure cure) {
    Ailment& ailment = ailments[gpu];
    if (cure > ailment.cure) ailment = {.cause = cause, .cure = cure};
  };
  Strings seen_causes;
  for (const Fault& fault : assess(snapshot, report, least_silence).faults) {
    const bool follows_another = has(seen_causes, fault.cause);
    seen_causes.push_back(fault.cause);
    if (fault.effect.stops != Stops::gpus || fault.effect.impact == Impact::network) continue;
    if (fault.is_node_wide && (follows_another || fault.gpus.empty())) continue;
    const Cure cure = automatic_cure(fault.layer, fault.effect.cure);
    // Only a reboot reaches all GPUs at once, or one that has left the bus.
    if (fault.is_node_wide || fault.gpus.empty()) {
      add("", fault.cause, std::max(cure, Cure::reboot));
    } else {
      for (const std::string& gpu : fault.gpus) add(gpu, fault.cause, cure);
    }
  }
  for (const std::string& gpu : picky) {
    const auto found =
        std::ranges::find_if(report.unranked, [&](const Finding& one) { return warns_of_reset(one, gpu); });
    if (found != report.unranked.end()) add(gpu, found->root_cause, Cure::reset);
  }
  return ailments;
}

const Gpu* find_by_address(const Snapshot& snapshot, const std::string& address) {
  const auto found = std::ranges::find(snapshot.driver.gpus, address, &Gpu::address);
  return found != snapshot.driver.gpus.end() ? &*found : nullptr;
}

// An incident from the future counts, so that setting the clock back allows no further repair.
std::string why_recurring(const Snapshot& snapshot, const std::string& address) {
  const Gpu* gpu = find_by_address(snapshot, address);
  const int64_t now = snapshot.system->now;
  std::vector<int64_t> today;  // GPUs that were repaired together are one incident of the node
  size_t of_gpu = 0;
  for (const Incident& earlier : *snapshot.incidents) {
    if (earlier.is_open() || earlier.cause.empty()) continue;
    if (earlier.opened > now - kDaySeconds && std::ranges::count(today, earlier.opened) == 0)
      today.push_back(earlier.opened);
    const bool was_replaced =
        gpu != nullptr && !gpu->uuid.empty() && !earlier.uuid.empty() && gpu->uuid != earlier.uuid;
    if (earlier.gpu == address && !was_replaced && earlier.opened > now - kHistoryDays * kDaySeconds)
      ++of_gpu;
  }
  if (of_gpu >= kMostIncidentsOfGpu)
    return fmt::format("it keeps failing: it was repaired {} times within {} days", of_gpu, kHistoryDays);
  if (today.size() >= kMostIncidentsOfNodeInADay)
    return fmt::format("this node keeps failing: it was repaired {} times within a day", today.size());
  return {};
}

bool is_before(const Gpu& gpu, const char* compute_capability) {
  return !gpu.compute_capability.empty() && Version(gpu.compute_capability) < Version(compute_capability);
}

// The limits are those of nvidia-smi's manual.
std::string why_not_reset(const Snapshot& snapshot, const Gpu* gpu, const RepairRules& rules) {
  if (!rules.why_no_reset.empty()) return rules.why_no_reset;
  if (gpu == nullptr) return "NVML does not list it";
  if (gpu->virtualization == nvml::kVirtualizationGuest)
    return "a virtual GPU cannot be reset from its guest";
  if (snapshot.pci->nvswitches.empty() || !is_before(*gpu, "9.0")) return {};
  if (is_before(*gpu, "8.0")) return "its NVSwitches would have to be reset with it";
  return find_service(*snapshot.services, "nv-fabricmanager") != nullptr
             ? ""
             : "on this board, a reset of one GPU needs Fabric Manager to run";
}

// Before Ampere, all GPUs that NVLink joins have to be reset in one command.
Strings peers_to_reset(const Snapshot& snapshot, const Gpu& gpu) {
  Strings group = {gpu.address};
  for (size_t at = 0; at < group.size() && is_before(gpu, "8.0"); ++at) {
    for (const Gpu& other : snapshot.driver.gpus) {
      const Gpu* member = find_by_address(snapshot, group[at]);
      if (has(member->links.nvlink_peers, other.address) || has(other.links.nvlink_peers, member->address))
        add_once(group, other.address);
    }
  }
  return {group.begin() + 1, group.end()};
}

class Ladder {
 public:
  Ladder(const Snapshot& snapshot, const RepairRules& rules, const std::string& gpu, Ailment ailment)
      : snapshot_(&snapshot),
        rules_(&rules),
        ailment_(std::move(ailment)),
        incident_(find_open_incident(*snapshot.incidents, gpu)),
        repair_{.gpu = gpu, .cause = ailment_.cause} {
    if (repair_.cause.empty() && incident_ != nullptr) repair_.cause = incident_->cause;
    if (repair_.cause.empty()) repair_.cause = kRepairUnfinished;
  }

  GpuRepair next_step() {
    if (rules_->already_reset) return accept_reset_by_hand();
    if (ailment_.cure == Cure::person)
      return stop(RepairStatus::needs_person,
                  "neither a reset nor a reboot cures it; `gpunode doctor` has the fix");
    if (incident_ != nullptr) return continue_incident(*incident_);
    if (const std::string recurring = why_recurring(*snapshot_, repair_.gpu); !recurring.empty())
      return stop(RepairStatus::needs_person, recurring + "; once it is mended, use --already-reset");
    return ailment_.cure == Cure::reset ? reset() : reboot("only a reboot cures it");
  }

 private:
  GpuRepair stop(RepairStatus status, std::string reason) {
    repair_.status = status;
    repair_.reason = std::move(reason);
    return repair_;
  }

  GpuRepair take(RepairAction action, const std::string& why = "") {
    repair_.action = action;
    if (repair_.is_allowed_by(*rules_)) return repair_;
    return stop(RepairStatus::blocked, fmt::format("{}, and a {} is not allowed (see --allow)", why, action));
  }

  GpuRepair reboot(const std::string& why) { return take(RepairAction::reboot, why); }

  [[nodiscard]] bool can_restore_instances(const Gpu& gpu) const {
    const auto layout = snapshot_->mig_record->gpus.find(gpu.address);
    return layout != snapshot_->mig_record->gpus.end() && !layout->second.mode_only &&
           has_layout(gpu, layout->second);
  }

  GpuRepair reset() {
    const Gpu* gpu = find_by_address(*snapshot_, repair_.gpu);
    if (const std::string obstacle = why_not_reset(*snapshot_, gpu, *rules_); !obstacle.empty())
      return reboot("it needs a reboot, since " + obstacle);
    if (!gpu->mig_instances->empty() && !can_restore_instances(*gpu))
      return stop(
          RepairStatus::needs_person,
          "a reset would destroy its MIG instances; reset it, create them again, and use --already-reset");
    repair_.with = peers_to_reset(*snapshot_, *gpu);
    return !rules_->may_reset && rules_->may_reboot ? reboot("")
                                                    : take(RepairAction::reset, "it needs a reset");
  }

  GpuRepair accept_reset_by_hand() {
    Snapshot after = *snapshot_;
    const KernelLog cured = events_of(after, repair_.addresses());
    after.cured_faults.insert(after.cured_faults.end(), cured.begin(), cured.end());
    const std::string fault = remaining_fault(after, repair_.gpu, rules_->least_silence);
    if (fault.empty()) return take(RepairAction::test);
    return stop(RepairStatus::blocked, fmt::format("the driver still shows {}", fault));
  }

  GpuRepair continue_incident(const Incident& incident) {
    const bool is_same_boot = incident.boot == boot_key(*snapshot_->system);
    if (is_same_boot && incident.stage == IncidentStage::rebooting) {
      if (snapshot_->system->now - incident.changed < kTimeToRebootSeconds)
        return stop(RepairStatus::rebooting, "the node has been told to reboot; it is tested afterwards");
      return stop(RepairStatus::needs_person, fmt::format("the node was told to reboot at {}, and has not",
                                                          format_time(incident.changed)));
    }
    if (!is_same_boot && is_gone(*snapshot_, repair_.gpu))
      return stop(RepairStatus::needs_person,
                  "it has not come back since the reboot; if it was taken out, say so with --already-reset");
    const bool is_unfinished = is_same_boot && incident.stage == IncidentStage::resetting;
    if (ailment_.cure == Cure::none && !is_unfinished && !(is_same_boot && incident.has_failed()))
      return take(RepairAction::test);

    const std::string failure = is_same_boot && !incident.detail.empty() ? incident.detail
                                : is_unfinished                          ? "its reset was interrupted"
                                                                         : "the fault is still there";
    if (incident.was_rebooted || !is_same_boot)
      return stop(RepairStatus::needs_person, "a reboot did not cure it: " + failure);
    if (ailment_.cure == Cure::reboot || repair_.gpu.empty()) return reboot("only a reboot cures it");
    // A reset that never took place may be tried again, within the executor's limit.
    if (is_unfinished ? incident.resets < kMostResetsStarted || !rules_->may_reboot : incident.resets == 0)
      return reset();
    return reboot(
        fmt::format("{} ({})", is_unfinished ? "it could not be reset" : "a reset did not cure it", failure));
  }

  const Snapshot* snapshot_;
  const RepairRules* rules_;
  Ailment ailment_;
  const Incident* incident_;
  GpuRepair repair_;
};

std::string doubt_about_gpus(const Snapshot& snapshot, const Health& health) {
  if (!health.unknown_reason.empty()) return health.unknown_reason;
  if (snapshot.kernel_log.is_unreadable())
    return "the kernel log was not read: " + snapshot.kernel_log.reason();
  return snapshot.policy.error;
}

}  // namespace

Strings GpuRepair::addresses() const {
  Strings all = with;
  if (!gpu.empty()) all.insert(all.begin(), gpu);
  return all;
}

RepairStatus RepairPlan::status() const {
  if (next_action() != RepairAction::none) return RepairStatus::planned;
  if (repairs.empty()) return doubt.empty() ? RepairStatus::nothing_to_do : RepairStatus::blocked;
  return std::ranges::max(repairs, {}, &GpuRepair::status).status;
}

std::string RepairPlan::reason() const {
  Strings reasons;
  for (const GpuRepair& repair : repairs) {
    if (repair.reason.empty()) continue;
    reasons.push_back(fmt::format("{} ({}): {}", repair.gpu.empty() ? "the node" : "GPU " + repair.gpu,
                                  repair.cause, repair.reason));
  }
  return repairs.empty() ? doubt : join(reasons, "; ");
}

RepairAction RepairPlan::next_action() const {
  RepairAction action = RepairAction::none;
  for (const GpuRepair& repair : repairs) {
    if (repair.is_planned()) action = std::max(action, repair.action);
  }
  return action;
}

RepairPlan plan_repair(const Snapshot& snapshot, const Report& report, const RepairRules& rules) {
  Strings under_repair;
  for (const Incident& incident : *snapshot.incidents) {
    if (incident.is_open()) under_repair.push_back(incident.gpu);
  }
  Strings picky = rules.gpus;
  picky.insert(picky.end(), under_repair.begin(), under_repair.end());
  Ailments ailments = find_ailments(snapshot, report, picky, rules.least_silence);
  for (const std::string& gpu : under_repair) ailments.try_emplace(gpu);

  RepairPlan plan{.doubt = doubt_about_gpus(snapshot, assess(snapshot, report, rules.least_silence))};
  // Without these, an attempt could not be counted, or a fault that the site tolerates would be repaired.
  const std::string& unreadable =
      snapshot.incidents.is_unreadable() ? snapshot.incidents.reason() : snapshot.policy.error;
  if (!unreadable.empty()) plan.doubt = unreadable;
  Strings covered;
  for (const auto& [gpu, ailment] : ailments) {
    if (!gpu.empty() && ((!rules.gpus.empty() && !has(rules.gpus, gpu)) || has(covered, gpu))) continue;
    GpuRepair& repair = plan.repairs.emplace_back(Ladder(snapshot, rules, gpu, ailment).next_step());
    if (repair.is_planned()) covered.insert(covered.end(), repair.with.begin(), repair.with.end());
    if (repair.is_planned() && !unreadable.empty()) {
      repair.status = RepairStatus::blocked;
      repair.reason = unreadable;
    }
  }
  return plan;
}

std::string remaining_fault(const Snapshot& snapshot, const std::string& gpu, Seconds least_silence) {
  for (const auto& [address, ailment] : find_ailments(snapshot, diagnose(snapshot), {gpu}, least_silence)) {
    if (gpu.empty() || address.empty() || address == gpu) return ailment.cause;
  }
  return {};
}

KernelLog events_of(const Snapshot& snapshot, const Strings& gpus) {
  KernelLog events = standing_events(snapshot);
  events.insert(events.end(), snapshot.remembered_faults.begin(), snapshot.remembered_faults.end());
  std::erase_if(events, [&](const KernelEvent& one) {
    return one.gpu.empty() || is_of_adapter(one.kind) || (!gpus.empty() && !has(gpus, one.gpu));
  });
  return events;
}

bool is_gone(const Snapshot& snapshot, const std::string& gpu) {
  return !gpu.empty() && snapshot.pci.known() && find_by_address(snapshot, gpu) == nullptr &&
         std::ranges::count(snapshot.pci->gpus, gpu, &PciDevice::address) == 0;
}

const Incident* find_open_incident(const Incidents& incidents, std::string_view gpu) {
  const auto found =
      std::ranges::find_if(incidents, [&](const Incident& one) { return one.is_open() && one.gpu == gpu; });
  return found != incidents.end() ? &*found : nullptr;
}

}  // namespace gpunode
