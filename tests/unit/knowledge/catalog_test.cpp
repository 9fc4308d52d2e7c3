#include "knowledge/catalog.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/documents.h"
#include "base/pattern.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

TEST(Catalog, ReadsEveryEntryAsWritten) {
  const Result<Tree> document = parse_yaml(embedded_file("findings.yaml"));
  ASSERT_TRUE(document) << document.error().message;
  ASSERT_EQ(catalog().size(), document->items().size());
  for (const Tree& item : document->items()) {
    const CatalogEntry* entry = find_entry(item["id"].text());
    ASSERT_NE(entry, nullptr);
    EXPECT_EQ(name_of(entry->layer), item["layer"].text()) << entry->id;
    EXPECT_EQ(name_of(entry->severity), item["severity"].text()) << entry->id;
    for (const auto& [key, value] : item.members()) {
      EXPECT_THAT(key,
                  testing::AnyOf("id", "layer", "severity", "title", "cause", "confirm", "avoid", "fix"));
    }
  }
}

TEST(Catalog, IdsAreUniqueAndInLayerOrder) {
  std::set<std::string> ids;
  for (const CatalogEntry& entry : catalog()) EXPECT_TRUE(ids.insert(entry.id).second) << entry.id;
  EXPECT_TRUE(std::ranges::is_sorted(catalog(), {}, &CatalogEntry::layer));
}

TEST(Catalog, EveryEntrySaysWhyHowToTellAndWhatToDo) {
  for (const CatalogEntry& entry : catalog()) {
    EXPECT_FALSE(entry.title.empty() || entry.title.ends_with('.')) << entry.id;
    EXPECT_TRUE(entry.cause.ends_with('.') && entry.confirm.ends_with('.')) << entry.id;
    EXPECT_FALSE(entry.fix.empty()) << entry.id;
    for (const FixStep& step : entry.fix) EXPECT_TRUE(step.text.ends_with('.')) << entry.id;
  }
}

TEST(Catalog, FixesSuitAnyDistributionAndDoNoHarm) {
  const Pattern unwanted(
      R"(\b(apt|apt-get|dnf|yum|zypper|pacman|apk|nokaslr)\b|--privileged|chmod 666|DISABLE_REQUIRE|_DISABLE=1)"
      R"(|DISABLE_HEALTHCHECKS|EnableGpuFirmware=0)");
  for (const CatalogEntry& entry : catalog()) {
    for (const FixStep& step : entry.fix)
      EXPECT_FALSE(unwanted.find(step.text + " " + step.command)) << entry.id;
  }
}

TEST(Catalog, FindsAnEntryByItsExactId) {
  const CatalogEntry* entry = find_entry("shm-too-small");
  ASSERT_NE(entry, nullptr);
  EXPECT_EQ(entry->layer, Layer::workload);
  EXPECT_EQ(entry->severity, Severity::warning);
  EXPECT_EQ(find_entry("shm-too"), nullptr);
}

}  // namespace
}  // namespace gpunode
