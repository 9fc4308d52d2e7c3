#include "metrics/device_choice.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

constexpr uint64_t kInstancesOfAGpu = 7;

template <class Ranges>
bool holds(const Ranges& ranges, uint64_t number) {
  return std::ranges::any_of(
      ranges, [&](const auto& range) { return range.first <= number && number <= range.second; });
}

}  // namespace

Result<DeviceChoice::Ranges> DeviceChoice::parse_ranges(std::string_view text) {
  Ranges ranges;
  for (const std::string_view part : split(text, ',')) {
    const auto first = to_unsigned(cut(part, "-").first);
    const auto last = contains(part, "-") ? to_unsigned(cut(part, "-").second) : first;
    if (!first || !last || *last < *first)
      return fail(fmt::format("'{}' is neither a number nor a range such as 2-3", part));
    ranges.emplace_back(*first, *last);
  }
  return ranges;
}

Result<DeviceChoice> DeviceChoice::parse(std::string_view text) {
  DeviceChoice choice;
  if (trim(text) == "f") return choice;
  choice.flexible_ = false;
  for (const std::string_view part : split(trim(text), '+')) {
    const auto [letter, numbers] = cut(part, ":");
    if (letter != "g" && letter != "i")
      return fail(fmt::format("'{}' is none of f, g, i, g:LIST and i:LIST", part));
    const Result<Ranges> ranges = contains(part, ":") ? parse_ranges(numbers) : Ranges{{0, UINT64_MAX}};
    if (!ranges) return fail(ranges.error());
    (letter == "g" ? choice.gpus_ : choice.instances_) = *ranges;
  }
  return choice;
}

bool DeviceChoice::has_gpu(unsigned index, bool has_instances) const {
  return flexible_ ? !has_instances : holds(gpus_, index);
}

std::vector<unsigned> DeviceChoice::left_out(unsigned count) const {
  std::vector<unsigned> gpus;
  for (unsigned gpu = 0; gpu < count; ++gpu) {
    bool wanted = holds(gpus_, gpu);
    for (unsigned position = 0; position < kInstancesOfAGpu; ++position)
      wanted |= has_instance(gpu, position);
    if (!wanted) gpus.push_back(gpu);
  }
  return gpus;
}

bool DeviceChoice::names_missing_device(unsigned count) const {
  const auto passes = [](const Ranges& ranges, uint64_t end) {
    return std::ranges::any_of(
        ranges, [&](const auto& range) { return range.second >= end && range.second != UINT64_MAX; });
  };
  return passes(gpus_, count) || passes(instances_, count * kInstancesOfAGpu);
}

bool DeviceChoice::has_instance(unsigned gpu, unsigned position) const {
  return flexible_ || holds(instances_, gpu * kInstancesOfAGpu + position);
}

}  // namespace gpunode
