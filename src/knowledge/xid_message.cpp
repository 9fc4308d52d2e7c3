#include "knowledge/xid_message.h"

#include <strings.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

// A flooded log has millions of Xids, and a regular expression with groups is several times slower than this.
namespace gpunode {
namespace {

bool has_word_character_at(std::string_view text, size_t at) {
  return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
}

// Removes `word`, in any case, from the end of `text`. Returns whether it was there.
bool drop_suffix(std::string_view& text, std::string_view word) {
  if (text.size() < word.size() || ::strncasecmp(text.end() - word.size(), word.data(), word.size()) != 0)
    return false;
  text.remove_suffix(word.size());
  return true;
}

// "PCI:0000:3b:00", "0000:3b:00" or "PCI:0000:3b:00 GPU-I:05".
bool is_xid_device(std::string_view device) {
  if (lower(device.substr(0, 4)) == "pci:") device.remove_prefix(4);
  const auto [domain, rest] = cut(device, ":");
  return !domain.empty() && !rest.empty() && !contains(rest, "(") && !contains(rest, "\n") &&
         std::ranges::all_of(domain, [](unsigned char digit) { return std::isxdigit(digit) != 0; });
}

std::optional<XidMessage> parse_xid_at(std::string_view text, size_t parenthesis) {
  constexpr size_t kLongestDevice = 64;
  constexpr size_t kMostDigits = 5;
  constexpr size_t kLongestDetail = 1024;  // the kernel's limit for a record
  std::string_view before = text.substr(0, parenthesis);
  if (before.ends_with(' ')) before.remove_suffix(1);
  if (!drop_suffix(before, "xid")) return std::nullopt;
  const bool is_from_switch = drop_suffix(before, "s");
  if (!before.empty() && has_word_character_at(before, before.size() - 1)) return std::nullopt;

  std::string_view rest = text.substr(parenthesis + 1);
  const size_t close = rest.substr(0, kLongestDevice).find(')');
  const std::string_view device = rest.substr(0, close);
  if (close == std::string_view::npos || !is_xid_device(device)) return std::nullopt;
  rest.remove_prefix(close + 1);
  if (rest.starts_with(':')) rest.remove_prefix(1);
  rest.remove_prefix(std::min(rest.find_first_not_of(" \n"), rest.size()));

  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  if (digits.empty() || digits.size() > kMostDigits || has_word_character_at(rest, digits.size()))
    return std::nullopt;
  rest.remove_prefix(digits.size());
  return XidMessage{.is_from_switch = is_from_switch,
                    .device = device,
                    .number = static_cast<int>(to_integer(digits).value_or(0)),
                    .detail = cut(rest.substr(0, kLongestDetail), "\n").first,
                    .span = {.begin = before.size(), .end = text.size() - rest.size()}};
}

}  // namespace

std::optional<XidMessage> find_xid_message(std::string_view text, size_t from) {
  for (size_t at = text.find('(', from); at != std::string_view::npos; at = text.find('(', at + 1)) {
    if (std::optional<XidMessage> message = parse_xid_at(text, at)) return message;
  }
  return std::nullopt;
}

}  // namespace gpunode
