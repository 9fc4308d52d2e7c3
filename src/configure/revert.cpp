#include "configure/revert.h"

#include <algorithm>

#include "base/format.h"
#include "configure/rancher_guard.h"

namespace gpunode {
namespace {

struct Versions {
  Settings before, after, current;
};

bool holds_anything(const Settings& settings, const KeyPath& table) {
  return std::ranges::any_of(settings,
                             [&](const Setting& setting) { return is_within(setting.path, table); });
}

bool agree(const Setting* one, const Setting& other) {
  return one != nullptr && same_value(one->literal, other.literal);
}

Changes values_to_restore(const Versions& versions) {
  Changes changes;
  for (const Setting& set : versions.after) {
    const Setting* old = find_setting(versions.before, set.path);
    if (set.is_table() || agree(old, set) || !agree(find_setting(versions.current, set.path), set)) continue;
    // What was added to the file since relies on its version.
    if (set.path == KeyPath{"version"}) continue;
    changes.push_back({set.path, old != nullptr ? std::optional(old->literal) : std::nullopt});
  }
  return changes;
}

// The innermost first, since that may leave its parent empty.
std::string drop_emptied_tables(std::string text, Syntax syntax, const Versions& versions) {
  for (auto table = versions.after.rbegin(); table != versions.after.rend(); ++table) {
    if (!table->is_table() || find_setting(versions.before, table->path) != nullptr) continue;
    // Removing a table that still holds a key changes other settings, which edit_text() refuses.
    if (Result<std::string> dropped = edit_text(text, syntax, {{table->path, std::nullopt}})) text = *dropped;
  }
  return text;
}

std::vector<KeyPath> added_handlers(const Versions& versions) {
  std::vector<KeyPath> handlers;
  for (const Setting& setting : versions.after) {
    const auto runtimes = std::ranges::find(setting.path, "runtimes");
    if (setting.path.end() - runtimes < 3) continue;
    const KeyPath handler(setting.path.begin(), runtimes + 2);
    if (!holds_anything(versions.before, handler) && std::ranges::count(handlers, handler) == 0)
      handlers.push_back(handler);
  }
  return handlers;
}

// Half a handler, or a default without one, keeps the daemon from starting.
Result<void> check_leftovers(const Settings& left, const KeyPath& handler) {
  for (const Setting& setting : left) {
    const bool is_default = setting.path.back().starts_with("default") &&
                            value_of_literal(setting.literal).text() == handler.back();
    if (setting.is_table() || (!is_default && !is_within(setting.path, handler))) continue;
    return fail(fmt::format("{} was set later and needs the {} handler; remove it, and undo again",
                            join(setting.path, "."), handler.back()));
  }
  return {};
}

Result<std::string> revert_keys(const std::string& current, Syntax syntax, const Versions& versions) {
  std::vector<KeyPath> handlers = added_handlers(versions);
  Changes changes = values_to_restore(versions);
  // The runc handler that was added with ours must stay while any other handler exists.
  const auto runc = std::ranges::find(handlers, "runc", [](const KeyPath& path) { return path.back(); });
  if (runc != handlers.end()) {
    const KeyPath runtimes(runc->begin(), runc->end() - 1);
    const auto is_later = [&](const Setting& setting) {
      return (is_within(setting.path, runtimes) || value_of_literal(setting.literal).text() == "runc") &&
             !agree(find_setting(versions.after, setting.path), setting);
    };
    if (std::ranges::any_of(versions.current, is_later))
      std::erase_if(changes, [&](const Change& change) { return is_within(change.path, *runc); });
    handlers.erase(runc);
  }
  Result<std::string> text = edit_text(current, syntax, changes);
  if (!text) return text;
  *text = drop_emptied_tables(std::move(*text), syntax, versions);
  const Settings left = read_settings(*text, syntax).value_or(Settings());
  for (const KeyPath& handler : handlers) {
    if (const Result<void> checked = check_leftovers(left, handler); !checked) return fail(checked.error());
    *text = without_empty_guard(*text, handler.back());
  }
  return text;
}

}  // namespace

Result<std::optional<std::string>> revert(const FileEdit& made, const std::optional<std::string>& current,
                                          Syntax syntax) {
  if (current == made.after) return made.before;
  if (!current || current == made.before) return current;
  Result<Settings> now = read_settings(*current, syntax);
  if (!now) return fail(now.error());
  Result<Settings> before = read_settings(made.before.value_or(""), syntax);
  Result<Settings> after = read_settings(made.after.value_or(""), syntax);
  if (!before || !after) return fail("its backup is damaged");
  Result<std::string> text =
      revert_keys(*current, syntax, {std::move(*before), std::move(*after), std::move(*now)});
  if (!text) return fail(text.error());
  return std::optional(std::move(*text));
}

}  // namespace gpunode
