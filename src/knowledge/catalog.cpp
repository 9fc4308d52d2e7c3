#include "knowledge/catalog.h"

#include <algorithm>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <variant>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

constexpr std::string_view kEntryKeys =
    "id, layer, severity, impact, stops, cure, clears_by, is_silence, explains, explains_on_same_subject, "
    "title, cause, confirm, avoid, fix";
constexpr std::string_view kCommandStepKeys = "text, command, is_remote";
constexpr std::string_view kActionStepKeys = "text, action, with";

Result<void> refuse_unknown_keys(const Tree& item, std::string_view known) {
  const Views keys = words(known, ", ");
  for (const auto& [key, value] : item.members()) {
    if (std::ranges::find(keys, key) == keys.end()) return fail(fmt::format("unknown key '{}'", key));
  }
  return {};
}

template <NamedEnum Enum>
Result<void> read_required(const Tree& item, std::string_view key, Enum& out) {
  const std::optional<Enum> value = from_name<Enum>(item[key].text());
  if (!value) return fail(fmt::format("it has no valid {}", key));
  out = *value;
  return {};
}

template <size_t Index = 0>
Result<Action> read_action(ActionKind kind, const Tree& arguments) {
  if constexpr (Index + 1 < std::variant_size_v<Action>) {
    if (static_cast<size_t>(kind) != Index) return read_action<Index + 1>(kind, arguments);
  }
  using One = std::variant_alternative_t<Index, Action>;
  One one;
  Result<void> read;
  if constexpr (std::is_empty_v<One>) {
    read = refuse_unknown_keys(arguments, "");
  } else if (!arguments.is_null()) {
    read = refuse_unknown_keys(arguments, One::kFieldNames).and_then([&] { return decode(arguments, one); });
  }
  return read.map([&] { return Action(one); });
}

Result<FixStep> read_step(const Tree& item) {
  const bool is_typed = item.find("action") != nullptr;
  ActionKind kind{};
  Result<void> read = refuse_unknown_keys(item, is_typed ? kActionStepKeys : kCommandStepKeys);
  if (read && is_typed) read = read_required(item, "action", kind);
  if (!read) return fail(read.error());
  const std::string& text = item["text"].text();
  if (is_typed)
    return read_action(kind, item["with"]).map([&](const Action& action) { return step_for(text, action); });
  return FixStep{
      .text = text, .command = item["command"].text(), .is_remote = item["is_remote"].boolean() == true};
}

Result<CatalogEntry> read_entry(const Tree& item) {
  CatalogEntry entry{.id = item["id"].text(),
                     .explains = item["explains"].texts(),
                     .explains_on_same_subject = item["explains_on_same_subject"].texts(),
                     .title = item["title"].text(),
                     .cause = item["cause"].text(),
                     .confirm = item["confirm"].text(),
                     .avoid = item["avoid"].text()};
  Result<void> read = refuse_unknown_keys(item, kEntryKeys);
  if (read) read = read_required(item, "layer", entry.layer);
  if (read) read = read_required(item, "severity", entry.severity);
  if (read) read = read_required(item, "impact", entry.effect.impact);
  if (read) read = decode(item, entry.effect);
  if (!read) return fail(read.error());
  for (const Tree& written : item["fix"].items()) {
    Result<FixStep> step = read_step(written);
    if (!step) return fail(fmt::format("step {}: {}", entry.fix.size() + 1, step.error().message));
    entry.fix.push_back(std::move(*step));
  }
  return entry;
}

}  // namespace

Result<std::vector<CatalogEntry>> parse_catalog(std::string_view bytes) {
  const Result<Tree> document = parse_yaml(bytes);
  if (!document) return fail("findings.yaml: " + document.error().message);
  std::vector<CatalogEntry> entries;
  entries.reserve(document->items().size());
  for (const Tree& item : document->items()) {
    Result<CatalogEntry> entry = read_entry(item);
    if (!entry) return fail(fmt::format("findings.yaml: {}: {}", item["id"].text(), entry.error().message));
    entries.push_back(std::move(*entry));
  }
  return entries;
}

const std::vector<CatalogEntry>& catalog() {
  static const Result<std::vector<CatalogEntry>> entries = parse_catalog(embedded_file("findings.yaml"));
  // The file is compiled in, so a mistake in it is a bug.
  if (!entries) throw std::logic_error(entries.error().message);
  return *entries;
}

const CatalogEntry* find_entry(std::string_view id) {
  const auto found = std::ranges::find(catalog(), id, &CatalogEntry::id);
  return found == catalog().end() ? nullptr : &*found;
}

}  // namespace gpunode
