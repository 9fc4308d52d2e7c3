#include "configure/json_edit.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// The first item is the document itself, with an empty path.
struct Member {
  KeyPath path;
  size_t begin = 0, value_begin = 0, end = 0;
  bool is_object = false;
};
using Members = std::vector<Member>;

size_t skip(std::string_view text, size_t at, std::string_view characters) {
  return std::min(text.find_first_not_of(characters, at), text.size());
}

size_t end_of_string(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return at + 1;
}

size_t end_of_value(std::string_view text, size_t at) {
  if (text[at] == '"') return end_of_string(text, at);
  if (text[at] != '[' && text[at] != '{') return text.find_first_of(",} \t\r\n", at);
  int depth = 0;
  do {
    if (text[at] == '[' || text[at] == '{') ++depth;
    if (text[at] == ']' || text[at] == '}') --depth;
    at = text[at] == '"' ? end_of_string(text, at) : at + 1;
  } while (depth > 0);
  return at;
}

size_t scan_member(std::string_view text, Member member, Members& members) {
  member.end = end_of_value(text, member.value_begin);
  member.is_object = text[member.value_begin] == '{';
  members.push_back(member);
  for (size_t at = skip(text, member.value_begin + 1, kBlanks); member.is_object && text[at] == '"';) {
    const size_t key_end = end_of_string(text, at);
    const Member inner{.path = member.path / value_of_literal(text.substr(at, key_end - at)).text(),
                       .begin = at,
                       .value_begin = skip(text, key_end, ": \t\r\n")};
    at = skip(text, scan_member(text, inner, members), ", \t\r\n");
  }
  return member.end;
}

Members scan(std::string_view text) {
  Members members;
  const size_t start = skip(text, byte_order_mark_size(text), kBlanks);
  if (start < text.size()) scan_member(text, {.begin = start, .value_begin = start}, members);
  return members;
}

std::string_view indent_at(std::string_view text, size_t at) {
  const size_t line = text.rfind('\n', at) + 1;
  return text.substr(line, skip(text, line, " \t") - line);
}

// How the file lays out its members. Without a line ending they share a line.
struct Style {
  std::string line_ending, step;
};

Style style_of(std::string_view text, const Members& members) {
  const std::string line_ending(line_ending_of(text));
  if (members.size() == 1) return {line_ending, "  "};
  if (!contains(text.substr(members[0].begin, members[0].end - members[0].begin), "\n")) return {};
  return {line_ending, std::string(indent_at(text, members[1].begin))};
}

// The value that holds `change` from the key at `depth` on, for a line with this indentation.
std::string nested_value(const Change& change, size_t depth, const Style& style, const std::string& indent) {
  if (depth == change.path.size()) return change.literal.value_or("");
  const std::string inner = indent + style.step;
  return fmt::format("{{{0}{1}{2}: {3}{0}{4}}}", style.line_ending, inner, quoted_literal(change.path[depth]),
                     nested_value(change, depth + 1, style, inner), indent);
}

void append_member(std::string& text, const Member& object, const Member& last, const Change& change,
                   Style style) {
  const bool on_own_line = contains(text.substr(object.value_begin, last.begin - object.value_begin), "\n");
  if (!on_own_line) style = {};
  const std::string indent(on_own_line ? indent_at(text, last.begin) : "");
  const size_t depth = object.path.size();
  text.insert(last.end, fmt::format(",{}{}: {}", on_own_line ? style.line_ending + indent : " ",
                                    quoted_literal(change.path[depth]),
                                    nested_value(change, depth + 1, style, indent)));
}

void put(std::string& text, const Members& members, const Change& change) {
  const Member* nearest = members.data();
  for (const Member& member : members) {
    const bool on_the_way = shared_length(member.path, change.path) == member.path.size();
    if (on_the_way && member.path.size() >= nearest->path.size()) nearest = &member;
  }
  const Member* last = nullptr;
  for (const Member& member : members) {
    const bool is_inside = member.begin > nearest->begin && member.end < nearest->end;
    if (is_inside && member.path.size() == nearest->path.size() + 1) last = &member;
  }
  const Style style = style_of(text, members);
  if (last != nullptr && nearest->path != change.path) {
    append_member(text, *nearest, *last, change, style);
    return;
  }
  const std::string indent(style.line_ending.empty() ? "" : indent_at(text, nearest->begin));
  text.replace(nearest->value_begin, nearest->end - nearest->value_begin,
               nested_value(change, nearest->path.size(), style, indent));
}

void erase(std::string& text, const Member& member) {
  const size_t before = text.find_last_not_of(kBlanks, member.begin - 1);
  const size_t after = skip(text, member.end, kBlanks);
  if (text[before] == ',') {
    text.erase(before, member.end - before);
  } else if (text[after] == ',') {
    text.erase(member.begin, skip(text, after + 1, kBlanks) - member.begin);
  } else {
    text.erase(before + 1, after - before - 1);
  }
}

}  // namespace

Settings json_settings(std::string_view text) {
  Settings settings;
  for (const Member& member : scan(text)) {
    const std::string_view value = text.substr(member.value_begin, member.end - member.value_begin);
    if (!member.path.empty()) settings.push_back({member.path, std::string(member.is_object ? "" : value)});
  }
  return settings;
}

std::string edit_json(std::string text, const Change& change) {
  if (scan(text).empty()) text += fmt::format("{{}}{}", line_ending_of(text));
  const Members members = scan(text);
  if (change.literal) {
    put(text, members, change);
  } else if (const auto found =
                 std::ranges::find(members.rbegin(), members.rend(), change.path, &Member::path);
             found != members.rend()) {
    erase(text, *found);
  }
  return text;
}

}  // namespace gpunode
