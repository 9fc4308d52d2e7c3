#include "inject/shim/requirements.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "base/version.h"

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

}  // namespace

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
