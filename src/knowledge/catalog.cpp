#include "knowledge/catalog.h"

#include <algorithm>
#include <array>

#include "base/documents.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

CatalogEntry read_entry(const Tree& item) {
  CatalogEntry entry{.id = item["id"].text(),
                     .layer = from_name<Layer>(item["layer"].text()).value(),
                     .severity = from_name<Severity>(item["severity"].text()).value(),
                     .title = item["title"].text(),
                     .cause = item["cause"].text(),
                     .confirm = item["confirm"].text(),
                     .avoid = item["avoid"].text()};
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
