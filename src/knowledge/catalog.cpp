#include "knowledge/catalog.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

template <NamedEnum Enum>
Enum required(const Tree& item, std::string_view key) {
  if (const std::optional<Enum> value = from_name<Enum>(item[key].text())) return *value;
  throw std::logic_error(fmt::format("{} in findings.yaml has no valid {}", item["id"].text(), key));
}

CatalogEntry read_entry(const Tree& item) {
  CatalogEntry entry{.id = item["id"].text(),
                     .layer = required<Layer>(item, "layer"),
                     .severity = required<Severity>(item, "severity"),
                     .effect = {.impact = required<Impact>(item, "impact")},
                     .explains = item["explains"].texts(),
                     .explains_on_same_subject = item["explains_on_same_subject"].texts(),
                     .title = item["title"].text(),
                     .cause = item["cause"].text(),
                     .confirm = item["confirm"].text(),
                     .avoid = item["avoid"].text()};
  if (const Result<void> read = decode(item, entry.effect); !read)
    throw std::logic_error(entry.id + " in findings.yaml: " + read.error().message);
  for (const Tree& step : item["fix"].items()) {
    entry.fix.push_back({step["text"].text(), step["command"].text()});
  }
  return entry;
}

// The file is compiled in, and the tests prove that it parses.
std::vector<CatalogEntry> read_catalog() {
  const Tree document = parse_yaml(embedded_file("findings.yaml")).value_or(Tree());
  std::vector<CatalogEntry> entries;
  for (const Tree& item : document.items()) entries.push_back(read_entry(item));
  return entries;
}

}  // namespace

const std::vector<CatalogEntry>& catalog() {
  static const std::vector<CatalogEntry> entries = read_catalog();
  return entries;
}

const CatalogEntry* find_entry(std::string_view id) {
  const auto found = std::ranges::find(catalog(), id, &CatalogEntry::id);
  return found == catalog().end() ? nullptr : &*found;
}

}  // namespace gpunode
