#include "configure/template_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

int change_of_depth(std::string_view action) {
  const Views parts = words(action, "{}- \t\r\n(");
  if (parts.empty() || !action.starts_with("{{")) return 0;
  if (parts.front() == "end") return -1;
  return has({"if", "range", "with", "define", "block"}, parts.front()) ? 1 : 0;
}

}  // namespace

int MaskedText::depth_at(size_t offset) const {
  const auto next = std::ranges::upper_bound(depths, offset, {}, &std::pair<size_t, int>::first);
  return next == depths.begin() ? 0 : std::prev(next)->second;
}

Result<MaskedText> mask_template(std::string_view text) {
  MaskedText masked{.text = std::string(text)};
  std::vector<size_t> open;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (!rest.starts_with("{{") && !rest.starts_with("${")) continue;
    const std::string_view closer = rest.front() == '$' ? "}" : "}}";
    const size_t inner = rest.find(closer);
    if (rest.front() == '$' && (inner == std::string_view::npos || contains(rest.substr(0, inner), "\n")))
      continue;
    if (inner == std::string_view::npos) return fail_at(text, at, "a template action is not closed");
    const size_t size = inner + closer.size();
    const int change = change_of_depth(rest.substr(0, size));
    if (change < 0 && open.empty()) return fail_at(text, at, "this {{ end }} ends nothing");
    if (change < 0) open.pop_back();
    if (change > 0) open.push_back(at);
    masked.text.replace(at, size, size, kActionMask);
    masked.depths.emplace_back(at + size, static_cast<int>(open.size()));
    at += size - 1;
  }
  if (!open.empty()) return fail_at(text, open.back(), "this template action has no {{ end }}");
  return masked;
}

Failure fail_at(std::string_view text, size_t offset, std::string_view cause) {
  const std::string_view before = text.substr(0, offset);
  return fail(fmt::format("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                          before.size() - (before.rfind('\n') + 1) + 1, cause));
}

}  // namespace gpunode
