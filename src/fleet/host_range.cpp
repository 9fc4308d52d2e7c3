#include "fleet/host_range.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kMostDigits = 18;

struct HostName {
  std::string_view prefix, digits;

  explicit HostName(std::string_view name) : prefix(name) {
    const size_t start = name.find_last_not_of(kDigits) + 1;
    if (name.size() - start > kMostDigits) return;
    prefix = name.substr(0, start);
    digits = name.substr(start);
  }
};

// Takes a run of digits, or one other character, off the front.
std::string_view take_piece(std::string_view& text) {
  const std::string_view piece = text.substr(0, std::max<size_t>(text.find_first_not_of(kDigits), 1));
  text.remove_prefix(piece.size());
  return piece;
}

// A range is as wide as its first number: 08-11 is 08, 09, 10 and 11.
bool continues(std::string_view first, std::string_view last, std::string_view next) {
  return next == fmt::format("{:0{}}", to_unsigned(last).value_or(0) + 1, first.size());
}

std::string fold_numbers(const Views& numbers) {
  Strings ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && continues(numbers[first], numbers[last], numbers[last + 1])) ++last;
    ranges.push_back(first == last ? std::string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return numbers.size() == 1 ? ranges.front() : "[" + join(ranges, ",") + "]";
}

}  // namespace

bool host_comes_before(std::string_view one, std::string_view other) {
  const HostName left(one);
  const HostName right(other);
  if (left.prefix == right.prefix)
    return std::tuple(left.digits.size(), left.digits) < std::tuple(right.digits.size(), right.digits);
  std::string_view ours = left.prefix;
  std::string_view theirs = right.prefix;
  while (!ours.empty() && !theirs.empty()) {
    const std::string_view a = take_piece(ours);
    const std::string_view b = take_piece(theirs);
    if (a == b) continue;
    const bool numbers = contains(kDigits, a.substr(0, 1)) && contains(kDigits, b.substr(0, 1));
    return numbers && a.size() != b.size() ? a.size() < b.size() : a < b;
  }
  return ours.empty();
}

std::string fold_hosts(const Views& names) {
  Strings parts;
  for (size_t at = 0; at < names.size();) {
    const HostName first(names[at]);
    Views numbers = {first.digits};
    for (++at; at < names.size() && !first.digits.empty(); ++at) {
      const HostName next(names[at]);
      if (next.prefix != first.prefix || next.digits.empty()) break;
      numbers.push_back(next.digits);
    }
    parts.push_back(std::string(first.prefix) + fold_numbers(numbers));
  }
  return join(parts, ",");
}

}  // namespace gpunode
