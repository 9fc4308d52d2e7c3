#include "knowledge/catalog.h"

#include <algorithm>
#include <array>

#include "base/documents.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, 6> kLayerNames = {"hardware", "kernel",    "driver",
                                                         "runtime",  "container", "workload"};
constexpr std::array<std::string_view, 3> kSeverityNames = {"error", "warning", "info"};

template <class Enum, size_t kCount>
Enum named(const std::array<std::string_view, kCount>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return static_cast<Enum>(found == names.end() ? 0 : found - names.begin());
}

CatalogEntry read_entry(const Tree& item) {
  CatalogEntry entry{.id = item["id"].text(),
                     .layer = named<Layer>(kLayerNames, item["layer"].text()),
                     .severity = named<Severity>(kSeverityNames, item["severity"].text()),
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

std::string_view name_of(Layer layer) { return kLayerNames.at(static_cast<size_t>(layer)); }
std::string_view name_of(Severity severity) { return kSeverityNames.at(static_cast<size_t>(severity)); }

const std::vector<CatalogEntry>& catalog() {
  static const std::vector<CatalogEntry> entries = read_catalog();
  return entries;
}

const CatalogEntry* find_entry(std::string_view id) {
  const auto found = std::ranges::find(catalog(), id, &CatalogEntry::id);
  return found == catalog().end() ? nullptr : &*found;
}

}  // namespace gpunode
