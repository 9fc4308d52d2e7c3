#include "metrics/idle.h"

#include <algorithm>

namespace gpunode {
namespace {

// Beyond this many, the tenants that have nothing idle are forgotten.
constexpr size_t kMostMeteredTenants = 256;

auto is_spell_of(const AllottedDevice& device, const Allottee& allottee) {
  return [&device, label = allottee.label()](const IdleRecord::Spell& spell) {
    return spell.device == device.uuid && spell.allottee == label;
  };
}

}  // namespace

std::string Allottee::label() const {
  return job.empty() ? "pod " + tenant.pod_namespace + "/" + pod : "job " + job;
}

std::optional<int64_t> AllottedDevice::idle_seconds() const {
  std::optional<int64_t> longest;
  for (const Allottee& allottee : allottees) longest = std::max(longest, allottee.idle_seconds);
  return longest;
}

std::map<IdleTenant, IdleTotal> total_by_tenant(const AllottedDevices& idle) {
  std::map<IdleTenant, IdleTotal> totals;
  for (const AllottedDevice& device : idle) {
    std::map<IdleTenant, std::optional<int64_t>> longest;
    for (const Allottee& allottee : device.allottees)
      longest[allottee.tenant] = std::max(longest[allottee.tenant], allottee.idle_seconds);
    for (const auto& [tenant, seconds] : longest) {
      IdleTotal& total = totals[tenant];
      ++total.devices;
      total.unwatched += seconds ? 0 : 1;
      total.seconds += seconds.value_or(0);
    }
  }
  return totals;
}

void IdleMeter::add_round(const AllottedDevices& idle, Clock::time_point now) {
  std::map<IdleTenant, IdleTotal> totals = total_by_tenant(idle);
  for (const auto& [tenant, total] : totals) counts_.try_emplace(tenant);
  for (auto& [tenant, count] : counts_) {
    const int64_t devices = totals[tenant].devices;
    count.time += (now - latest_) * std::min(count.devices, devices);
    count.devices = devices;
  }
  latest_ = now;
  if (counts_.size() > kMostMeteredTenants)
    std::erase_if(counts_, [](const auto& entry) { return entry.second.devices == 0; });
}

void IdleRecord::end_spells(const AllottedDevices& devices, int64_t now) {
  std::erase_if(spells, [&](const Spell& spell) {
    const auto device = std::ranges::find(devices, spell.device, &AllottedDevice::uuid);
    return spell.expires < now || (device != devices.end() && !device->is_unused);
  });
}

void IdleRecord::extend_spells(const AllottedDevices& devices, int64_t now, int64_t longest_gap) {
  for (const AllottedDevice& device : devices) {
    if (!device.is_unused) continue;
    for (const Allottee& allottee : device.allottees) {
      auto spell = std::ranges::find_if(spells, is_spell_of(device, allottee));
      if (spell == spells.end())
        spell = spells.insert(spell, {.device = device.uuid, .allottee = allottee.label(), .since = now});
      spell->seen = now;
      spell->expires = now + longest_gap;
    }
  }
}

AllottedDevices IdleRecord::find_idle(AllottedDevices devices) const {
  std::erase_if(devices, [](const AllottedDevice& one) { return !one.is_unused || one.allottees.empty(); });
  for (AllottedDevice& device : devices) {
    for (Allottee& allottee : device.allottees) {
      const auto spell = std::ranges::find_if(spells, is_spell_of(device, allottee));
      if (spell != spells.end()) allottee.idle_seconds = std::max<int64_t>(spell->seen - spell->since, 0);
    }
  }
  return devices;
}

}  // namespace gpunode
