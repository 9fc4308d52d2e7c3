#include "mig/profile_names.h"

#include "base/format.h"

namespace gpunode {
namespace {

// Takes a number and the unit that follows it off the front of `text`.
std::optional<unsigned> take_amount(std::string_view& text, std::string_view unit) {
  const size_t digits = text.find_first_not_of("0123456789");
  if (digits == 0 || digits > 4 || !text.substr(digits).starts_with(unit)) return std::nullopt;
  const auto amount = static_cast<unsigned>(to_unsigned(text.substr(0, digits)).value_or(0));
  text.remove_prefix(digits + unit.size());
  return amount;
}

}  // namespace

std::optional<MigDeviceName> MigDeviceName::parse(std::string_view text) {
  const std::optional<unsigned> part = take_amount(text, "c.");
  MigDeviceName name{.profile = std::string(text)};
  name.instance_slices = take_amount(text, "g.").value_or(0);
  name.slices = part.value_or(name.instance_slices);
  if (!take_amount(text, "gb") || name.slices == 0 || name.slices > name.instance_slices) return std::nullopt;
  const bool is_suffix = text.size() > 1 && (text.front() == '+' || text.front() == '-');
  return text.empty() || is_suffix ? std::optional(name) : std::nullopt;
}

std::string MigDeviceName::text() const {
  return slices < instance_slices ? fmt::format("{}c.{}", slices, profile) : profile;
}

MigCounts count_mig_devices(const MigGpu& gpu) {
  MigCounts counts;
  for (const GpuInstance& instance : gpu.instances) {
    const MigProfile* profile = gpu.find_profile(instance.place.profile_id);
    if (profile == nullptr) continue;
    for (const MigDevice& device : instance.devices)
      ++counts[MigDeviceName{profile->name, device.slices, profile->slices}.text()];
  }
  return counts;
}

std::string describe(const MigCounts& counts) {
  Strings parts;
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} x {}", count, name));
  return join(parts);
}

}  // namespace gpunode
