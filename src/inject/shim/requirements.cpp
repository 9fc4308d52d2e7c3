#include "inject/shim/requirements.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "base/version.h"
#include "inject/brands.h"

namespace gpunode {
namespace {

bool holds(std::string_view relation, std::strong_ordering order) {
  if (std::is_eq(order)) return contains(relation, "=") && relation != "!=";
  return relation == "!=" || contains(relation, std::is_lt(order) ? "<" : ">");
}

Result<bool> meets_condition(const GpuPlatform& platform, std::string_view condition) {
  constexpr std::string_view kSigns = "<>=!";
  const size_t start = std::min(condition.find_first_of(kSigns), condition.size());
  const size_t end = std::min(condition.find_first_not_of(kSigns, start), condition.size());
  const std::string_view name = condition.substr(0, start);
  const std::string_view relation = condition.substr(start, end - start);
  const std::string_view wanted = condition.substr(end);
  if (has({"=", "==", "!=", "<", "<=", ">", ">="}, relation) && !wanted.empty()) {
    if (name == "brand") return platform.brand.empty() || holds(relation, platform.brand <=> lower(wanted));
    for (const auto& [known, offered] :
         {std::pair("cuda", platform.cuda), std::pair("driver", platform.driver),
          std::pair("arch", platform.arch)}) {
      if (name == known && Version(wanted).known())
        return offered.empty() || holds(relation, Version(offered) <=> Version(wanted));
    }
  }
  return fail(fmt::format("'{}' is not a condition on cuda, driver, arch or brand", shorten(condition, 80)));
}

bool is_requirement(const Variables::value_type& entry) {
  return entry.first.starts_with("NVIDIA_REQUIRE_") && !entry.first.starts_with("NVIDIA_REQUIRE_JETPACK");
}

std::vector<GpuPlatform> platforms_of(const Inventory& inventory,
                                      const std::vector<const GpuDevice*>& devices) {
  const GpuPlatform driver{.cuda = inventory.cuda_version ? cuda_version_text(*inventory.cuda_version) : "",
                           .driver = inventory.driver_version};
  std::vector<GpuPlatform> platforms(std::max<size_t>(devices.size(), 1), driver);
  for (size_t at = 0; at < devices.size(); ++at) {
    platforms[at].arch = devices[at]->compute_capability;
    if (devices[at]->brand) platforms[at].brand = lower(brand_label(devices[at]->brand));
  }
  return platforms;
}

Refusal refuse_requirement(const std::string& name, const std::string& requirement,
                           const GpuPlatform& platform) {
  const std::string first = shorten(words(requirement).front(), 120);
  const bool asks_for_cuda = first.starts_with("cuda>");
  const bool same_major =
      asks_for_cuda && Version(trim(cut(first, ">").second, "=")).first() == Version(platform.cuda).first();
  return {
      .reason = fmt::format(
          "{} asks for {}, and driver {} offers CUDA {}{}", name, first, platform.driver, platform.cuda,
          same_major
              ? ". Most programs run within one major version: NVIDIA_DISABLE_REQUIRE=true lets this one try"
              : ""),
      .finding = asks_for_cuda ? "cuda-too-new" : "",
      .cli_words = "requirement error: unsatisfied condition: " + first};
}

}  // namespace

bool has_requirements(const ShimSettings& settings, const Variables& variables) {
  return settings.is_legacy && settings.checks_requirements &&
         std::ranges::any_of(variables, is_requirement) &&
         !has({"1", "t", "true"}, lower(variable(variables, "NVIDIA_DISABLE_REQUIRE")));
}

std::optional<Refusal> find_unmet_requirement(const Variables& variables, const Inventory& inventory,
                                              const std::vector<const GpuDevice*>& devices) {
  for (const Variables::value_type& entry : variables) {
    if (!is_requirement(entry)) continue;
    for (const GpuPlatform& platform : platforms_of(inventory, devices)) {
      const Result<bool> met = meets(platform, entry.second);
      if (!met)
        return Refusal{.reason = fmt::format("{}: {}", entry.first, met.error().message),
                       .cli_words = "requirement error: invalid expression"};
      if (!*met) return refuse_requirement(entry.first, entry.second, platform);
    }
  }
  return std::nullopt;
}

Result<bool> meets(const GpuPlatform& platform, std::string_view requirement) {
  const Views alternatives = words(requirement);
  for (const std::string_view alternative : alternatives) {
    bool all = true;
    for (const std::string_view condition : words(alternative, ",")) {
      const Result<bool> met = meets_condition(platform, condition);
      if (!met) return met;
      all = all && *met;
    }
    if (all) return true;
  }
  return alternatives.empty();
}

}  // namespace gpunode
