#include "agent/dra/claim_parameters.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/documents.h"
#include "base/format.h"
#include "host/host.h"

namespace gpunode {
namespace {

// Whole MiB of a Kubernetes quantity: "10Gi", "1.5G", 1073741824.
std::optional<int64_t> mebibytes_in(const Tree& quantity) {
  const std::string text = quantity.is_text() ? quantity.text() : to_json(quantity, JsonStyle::one_line);
  double bytes = 0;
  const std::from_chars_result number = std::from_chars(text.data(), text.data() + text.size(), bytes);
  const std::string_view suffix(number.ptr, text.data() + text.size());
  if (!suffix.empty()) {
    const Views suffixes = words("k M G T Ki Mi Gi Ti");
    const auto at = std::ranges::find(suffixes, suffix) - suffixes.begin();
    if (at == std::ssize(suffixes)) return std::nullopt;
    bytes *= std::pow(at < 4 ? 1000 : 1024, at % 4 + 1);
  }
  const double mebibytes = bytes / kMebibyte;
  return mebibytes >= 1 && mebibytes < 1e12 ? std::optional(static_cast<int64_t>(mebibytes)) : std::nullopt;
}

// It keeps the first error. Each `path` is "" or ends in a dot.
class ParameterReader {
 public:
  Result<ClaimParameters> read(const Tree& parameters) {
    choice(parameters, "", "apiVersion", "resource.nvidia.com/v1beta1");
    result_.is_for_mig = choice(parameters, "", "kind", "GpuConfig MigDeviceConfig") == "MigDeviceConfig";
    allow_keys(parameters, "", "apiVersion kind sharing");
    if (!parameters["sharing"].is_null()) read_sharing(parameters["sharing"]);
    if (!error_.empty()) return fail(error_);
    return result_;
  }

 private:
  void refuse(std::string_view path, std::string_view key, const Tree& value, std::string_view wanted) {
    if (!error_.empty()) return;
    const std::string given = value.is_null() ? "missing" : shorten(to_json(value, JsonStyle::one_line), 80);
    error_ = fmt::format("{}{} is {}, and must be {}", path, shorten(key, 80), given, wanted);
  }

  void allow_keys(const Tree& object, std::string_view path, std::string_view keys) {
    if (!object.is_null() && !object.is_map()) refuse("", trim(path, "."), object, "an object");
    for (const auto& [key, value] : object.members()) {
      if (!error_.empty() || value.is_null() || has(owned(words(keys)), key)) continue;
      error_ = fmt::format("{}{} is not a key here; there are {}", path, shorten(key, 80),
                           join(owned(words(keys))));
    }
  }

  std::string choice(const Tree& object, std::string_view path, std::string_view key,
                     std::string_view names) {
    const Strings allowed = owned(words(names));
    if (!has(allowed, object[key].text())) refuse(path, key, object[key], join(allowed, " or "));
    return object[key].text();
  }

  std::optional<int64_t> memory(const Tree& object, std::string_view path, std::string_view key) {
    const std::optional<int64_t> limit = mebibytes_in(object[key]);
    if (!limit && !object[key].is_null()) refuse(path, key, object[key], "a quantity of at least 1Mi");
    return limit;
  }

  void read_sharing(const Tree& sharing) {
    if (sharing.is_map())
      result_.uses_mps = choice(sharing, "sharing.", "strategy", "TimeSlicing MPS") == "MPS";
    allow_keys(sharing, "sharing.",
               result_.uses_mps     ? "strategy mpsConfig"
               : result_.is_for_mig ? "strategy"
                                    : "strategy timeSlicingConfig");
    read_mps(sharing["mpsConfig"]);
    constexpr std::string_view kPath = "sharing.timeSlicingConfig.";
    const Tree& slicing = sharing["timeSlicingConfig"];
    allow_keys(slicing, kPath, "interval");
    if (!slicing["interval"].is_null() &&
        choice(slicing, kPath, "interval", "Default Short Medium Long") != "Default")
      result_.time_slice = slicing["interval"].text();
  }

  void read_mps(const Tree& mps) {
    constexpr std::string_view kPath = "sharing.mpsConfig.";
    constexpr std::string_view kThreads = "defaultActiveThreadPercentage";
    constexpr std::string_view kLimits = "defaultPerDevicePinnedMemoryLimit";
    allow_keys(mps, kPath, fmt::format("{} defaultPinnedDeviceMemoryLimit {} multiUser", kThreads, kLimits));
    result_.thread_percentage = mps[kThreads].integer();
    const int64_t percentage = result_.thread_percentage.value_or(0);
    if (!mps[kThreads].is_null() && (percentage < 1 || percentage > 100))
      refuse(kPath, kThreads, mps[kThreads], "a number from 1 to 100");
    if (!mps["multiUser"].is_null() && mps["multiUser"].boolean() != false)
      refuse(kPath, "multiUser", mps["multiUser"],
             "false, since gpunode runs no MPS server for several users");
    result_.memory_mib = memory(mps, kPath, "defaultPinnedDeviceMemoryLimit");
    if (!mps[kLimits].is_null() && !mps[kLimits].is_map()) refuse(kPath, kLimits, mps[kLimits], "an object");
    for (const auto& [device, quantity] : mps[kLimits].members()) {
      if (const auto limit = memory(mps[kLimits], fmt::format("{}{}.", kPath, kLimits), device))
        result_.device_memory_mib[device] = *limit;
    }
  }

  ClaimParameters result_;
  std::string error_;
};

}  // namespace

Result<ClaimParameters> parse_claim_parameters(const Tree& parameters) {
  return ParameterReader().read(parameters);
}

}  // namespace gpunode
