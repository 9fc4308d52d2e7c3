#include "configure/settings.h"

#include <algorithm>
#include <map>

#include "base/documents.h"
#include "base/format.h"
#include "configure/json_edit.h"
#include "configure/toml_edit.h"
#include "configure/toml_layout.h"

namespace gpunode {
namespace {

using Leaves = std::map<KeyPath, std::string>;

std::string meaning_of(std::string_view literal) {
  const Tree value = value_of_literal(literal);
  return value.is_null() ? std::string(literal) : to_json(value, JsonStyle::one_line);
}

void flatten(const Tree& tree, const KeyPath& path, Leaves& leaves) {
  if (!tree.is_map() && !tree.is_null()) leaves[path] = to_json(tree, JsonStyle::one_line);
  for (const auto& [key, child] : tree.members()) flatten(child, path / key, leaves);
}

Result<Tree> parse_plain(std::string_view text, Syntax syntax) {
  if (syntax == Syntax::toml) return parse_toml(text);
  if (trim(normalize_text(text)).empty()) return Tree::object();
  Result<Tree> tree = parse_json(text);
  if (tree && !tree->is_map()) return fail("line 1, column 1: expected an object");
  return tree;
}

// Uses a real parser where there is one, so that the check does not share a mistake with the editor.
Result<Leaves> leaves_of(std::string_view text, Syntax syntax) {
  Leaves leaves;
  if (syntax == Syntax::toml_template) {
    const Result<Settings> settings = read_settings(text, syntax);
    if (!settings) return fail(settings.error());
    for (const Setting& setting : *settings) {
      if (!setting.is_table()) leaves[setting.path] = meaning_of(setting.literal);
    }
    return leaves;
  }
  const Result<Tree> tree = parse_plain(text, syntax);
  if (!tree) return fail(tree.error());
  flatten(*tree, {}, leaves);
  return leaves;
}

Result<void> note_change(const Change& change, Leaves& leaves) {
  for (KeyPath table = change.path; table.size() > 1;) {
    table.pop_back();
    if (leaves.contains(table)) return fail(fmt::format("{} must be a table of settings", join(table, ".")));
  }
  if (change.literal && *change.literal != "null") {
    leaves[change.path] = meaning_of(*change.literal);
  } else {
    leaves.erase(change.path);
  }
  return {};
}

}  // namespace

KeyPath operator/(KeyPath path, std::string_view key) {
  path.emplace_back(key);
  return path;
}

size_t shared_length(const KeyPath& one, const KeyPath& other) {
  return static_cast<size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
}

bool is_within(const KeyPath& path, const KeyPath& table) {
  return path.size() > table.size() && shared_length(path, table) == table.size();
}

std::string quoted_literal(std::string_view text) { return to_json(text, JsonStyle::one_line); }

Tree value_of_literal(std::string_view literal) {
  if (Result<Tree> json = parse_json(literal)) return std::move(*json);
  return parse_toml(fmt::format("value = {}", literal)).value_or(Tree())["value"];
}

bool same_value(std::string_view one, std::string_view other) {
  return one == other || meaning_of(one) == meaning_of(other);
}

const Setting* find_setting(const Settings& settings, const KeyPath& path) {
  const auto found = std::ranges::find(settings.rbegin(), settings.rend(), path, &Setting::path);
  return found != settings.rend() ? &*found : nullptr;
}

std::string text_at(const Settings& settings, const KeyPath& path) {
  const Setting* setting = find_setting(settings, path);
  return setting != nullptr ? value_of_literal(setting->literal).text() : "";
}

Settings values_within(const Settings& settings, const KeyPath& table) {
  Settings values;
  for (const Setting& setting : settings) {
    if (setting.is_table() || !is_within(setting.path, table)) continue;
    const KeyPath path(setting.path.begin() + std::ssize(table), setting.path.end());
    std::erase_if(values, [&](const Setting& earlier) { return earlier.path == path; });
    values.push_back({path, setting.literal});
  }
  return values;
}

Result<Settings> read_settings(std::string_view text, Syntax syntax) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return fail("line 1, column 1: the file is UTF-16, which no container runtime reads; save it as UTF-8");
  if (syntax != Syntax::toml_template) {
    if (const Result<Tree> tree = parse_plain(text, syntax); !tree) return fail(tree.error());
  }
  if (syntax == Syntax::json) return json_settings(text);
  return scan_toml(text, syntax).map([&](const TomlLayout& layout) { return layout.settings(text); });
}

Result<std::string> edit_text(std::string_view text, Syntax syntax, const Changes& changes) {
  Result<Leaves> intended = leaves_of(text, syntax);
  if (!intended) return fail(intended.error());
  std::string edited(text);
  for (const Change& change : changes) {
    if (const Result<void> noted = note_change(change, *intended); !noted) return fail(noted.error());
    edited = syntax == Syntax::json ? edit_json(edited, change) : edit_toml(edited, syntax, change);
    if (const Result<Leaves> found = leaves_of(edited, syntax); !found || *found != *intended) {
      return fail(fmt::format("{} cannot be changed without disturbing other settings; change it by hand",
                              join(change.path, ".")));
    }
  }
  return edited;
}

std::string_view line_ending_of(std::string_view text) {
  return contains(text, "\n") && cut(text, "\n").first.ends_with('\r') ? "\r\n" : "\n";
}

size_t byte_order_mark_size(std::string_view text) { return text.starts_with("\xef\xbb\xbf") ? 3 : 0; }

}  // namespace gpunode
