#include "mig/layout.h"

#include <algorithm>

#include "base/format.h"
#include "mig/profile_names.h"

namespace gpunode {
namespace {

// A label's value cannot hold a plus sign.
std::string label_of_profile(const MigProfile& profile) { return replace_all(profile.name, "+", "."); }

// Of each size it takes the profile without a suffix that allows the most instances.
Result<MigCounts> balanced_devices(const MigGpu& gpu) {
  unsigned whole = 0;
  std::map<unsigned, const MigProfile*> plain;  // by slices
  for (const MigProfile& profile : gpu.profiles) {
    whole = std::max(whole, profile.slices);
    if (!profile.name.ends_with("gb")) continue;
    const MigProfile*& best = plain[profile.slices];
    if (best == nullptr || profile.most > best->most) best = &profile;
  }
  std::vector<unsigned> sizes = {1, 1, 2};
  if (whole > 4) sizes.push_back(3);
  MigCounts counts;
  for (const unsigned slices : sizes) {
    if (whole < 4 || !plain.contains(slices)) return fail("it has too few profiles for all-balanced");
    ++counts[plain.at(slices)->name];
  }
  return counts;
}

}  // namespace

bool LayoutEntry::is_for(const NodeGpu& gpu) const {
  const auto names_model = [&](const std::string& filter) {
    return filter == gpu.device_id || filter == gpu.device_id + ":" + gpu.subsystem_id;
  };
  return (!indexes || std::ranges::count(*indexes, gpu.index) > 0) &&
         (device_filters.empty() || std::ranges::any_of(device_filters, names_model)) &&
         (address.empty() || address == gpu.mig.address);
}

Result<MigCounts> LayoutEntry::devices_on(const MigGpu& gpu) const {
  if (fill.empty()) return layout.devices;
  if (fill == "balanced") return balanced_devices(gpu);
  Strings names;
  for (const MigProfile& profile : gpu.profiles) {
    if (label_of_profile(profile) == fill) return MigCounts{{profile.name, profile.most}};
    names.push_back("all-" + label_of_profile(profile));
  }
  return fail(fmt::format("it has no profile for all-{}, only for {}", fill, join(names)));
}

const LayoutEntry* MigLayout::entry_for(const NodeGpu& gpu) const {
  const LayoutEntry* last = nullptr;
  for (const LayoutEntry& entry : entries) {
    if (entry.is_for(gpu)) last = &entry;
  }
  return last;
}

std::optional<MigLayout> built_in_layout(const std::string& name) {
  if (!name.starts_with("all-")) return std::nullopt;
  const std::string rest(cut(name, "-").second);
  const bool fills = rest == "balanced" || MigDeviceName::parse(replace_all(rest, "gb.", "gb+"));
  if (!fills && rest != "enabled" && rest != "disabled") return std::nullopt;
  return MigLayout{name, {{.layout = {.enabled = rest != "disabled"}, .fill = fills ? rest : ""}}};
}

MigLayout recorded_layout(const MigRecord& record) {
  MigLayout layout{.name = record.name};
  for (const auto& [address, one] : record.gpus)
    layout.entries.push_back({.address = address, .layout = one});
  return layout;
}

}  // namespace gpunode
