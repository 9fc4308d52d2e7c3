#include "cli/check_flags.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "checks/baseline.h"
#include "host/host.h"

namespace gpunode {
namespace {

std::optional<double> to_positive_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !std::isfinite(value) || value <= 0) return std::nullopt;
  return value;
}

// Parses a size as nccl-tests does: the unit's first letter selects a power of 1024.
std::optional<uint64_t> to_message_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = lower(text.substr(digits));
  const size_t power = unit.empty() ? 0 : std::string_view(" kmg").find(unit.front(), 1);
  const uint64_t number = to_unsigned(text.substr(0, digits)).value_or(0);
  constexpr uint64_t kLargest = uint64_t{1} << 40U;
  if (power > 3 || !has({"", "b", "ib"}, unit.empty() ? "" : unit.substr(1)) || number == 0 ||
      number > kLargest >> 10 * power)
    return std::nullopt;
  const uint64_t size = number << 10 * power;
  return size % 1024 == 0 ? std::optional(size) : std::nullopt;
}

std::string take_nccl_sizes(const std::string& text, CheckRequest& request) {
  const auto [from, to] = cut(text, "-");
  const std::optional<uint64_t> first = to_message_size(from);
  const std::optional<uint64_t> last = contains(text, "-") ? to_message_size(to) : first;
  if (!first || !last || *first > *last)
    return fmt::format("'{}' is not a range of whole KiB, such as 512M-8G", text);
  request.nccl_sizes = {*first, *last};
  return {};
}

// "90", "90s", "30m", "1.5h", "1h30m" or "2d".
std::optional<Seconds> to_time_span(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 5> kUnits = {
      {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  if (const std::optional<double> plain = to_positive_number(text)) return Seconds(*plain);
  Seconds total{};
  while (!text.empty()) {
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    const std::string_view rest = text.substr(number.size());
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789"));
    const auto* const unit = std::ranges::find(kUnits, trim(name), [](const auto& one) { return one.first; });
    const std::optional<double> value = to_unsigned(number) == 0U ? 0 : to_positive_number(number);
    if (!value || unit == kUnits.end()) return std::nullopt;
    total += Seconds(*value * unit->second);
    text = rest.substr(name.size());
  }
  return total;
}

void read_check_environment(CheckRequest& request) {
  for (const std::string& assignment : own_assignments()) {
    const auto [name, value] = cut(assignment, "=");
    if (name == "CUDA_VISIBLE_DEVICES") request.visible_devices = value;
    if (name == "SLURM_JOB_ID" && request.own_slurm_job.empty()) request.own_slurm_job = value;
    if (name.starts_with("NCCL_")) request.nccl_settings.push_back(assignment);
  }
}

void declare_minimums(Arguments command, TestChoices& choices) {
  command.list("--min", "FIGURE=VALUE", choices.minimums,
               "Fail below this, in GB/s or TFLOP/s. Figures: " + join(judged_figure_names()));
  const Flag baseline =
      command.text("--baseline", "FILE", choices.baseline, "Fail if a speed has fallen below this file's");
  const auto take_tolerance = [&choices](const std::string& text) {
    const double percent =
        to_positive_number(text.ends_with('%') ? cut(text, "%").first : text).value_or(100);
    choices.request.baseline_tolerance = percent / 100;
    return percent < 100 ? "" : fmt::format("'{}' is not a percentage above 0 and below 100", text);
  };
  command
      .custom("--tolerance", "PERCENT", take_tolerance,
              "How far below the baseline a speed may be (default: 10)")
      .needs(baseline);
}

}  // namespace

Flag declare_tests(Arguments command, TestChoices& choices, std::string_view usual, const Strings& names) {
  CheckRequest& request = choices.request;
  const Flag tests = command.list("TEST", join(names, "|"), request.tests,
                                  fmt::format("The tests to run (default: {})", usual));
  command.choice("--level", {"quick", "standard", "long"}, choices.level,
                 "About 10 seconds, 1 minute or 10 minutes (default: quick)");
  declare_minimums(command, choices);
  command.text("--nccl-library", "FILE", request.nccl_library,
               "libnccl.so.2, under the root (default: searched for)");
  command.custom(
      "--nccl-sizes", "FROM-TO",
      [&request](const std::string& text) { return take_nccl_sizes(text, request); },
      "The all-reduce's sizes, such as 512M-8G (default: by level)");
  return tests;
}

void declare_duration(Arguments command, CheckRequest& request) {
  const auto take = [&request](const std::string& text) {
    request.burn_in = to_time_span(lower(trim(text)));
    const bool fits = request.burn_in >= Seconds(1) && request.burn_in <= std::chrono::days(30);
    return fits ? "" : fmt::format("'{}' is not a time from 1s to 30d, such as 90s, 30m or 12h", text);
  };
  command.custom("--duration", "TIME", take,
                 "After the tests, burn all GPUs in for this long: 90s, 30m, 12h");
}

Result<CheckRequest> request_for_tests(const TestChoices& choices, const NodeOptions& node) {
  CheckRequest request = choices.request;
  request.tests = owned(words(join(choices.request.tests, ","), ","));
  request.root = node.root;
  request.driver_root = node.driver_root;
  request.level = check_level_named(choices.level).value_or(CheckLevel::quick);
  for (const std::string& minimum : choices.minimums) {
    const auto [name, text] = cut(minimum, "=");
    const std::optional<double> value = to_positive_number(trim(text));
    if (!value)
      return fail(fmt::format("--min: '{}' is not a figure and a number, such as nccl_busbw=420", minimum));
    if (!request.minimums.emplace(trim(name), *value).second)
      return fail(fmt::format("--min: {} is given twice", trim(name)));
  }
  if (!choices.baseline.empty()) {
    const Result<std::string> bytes = read_input(choices.baseline, kMebibyte);
    if (!bytes) return fail("--baseline " + bytes.error().message);
    const Result<CheckBaseline> baseline = parse_baseline(*bytes);
    if (!baseline) return fail(fmt::format("--baseline {}: {}", choices.baseline, baseline.error().message));
    request.baseline = *baseline;
  }
  read_check_environment(request);
  return validate_request(request).map([&] { return request; });
}

}  // namespace gpunode
