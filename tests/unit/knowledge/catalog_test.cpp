#include "knowledge/catalog.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/documents.h"
#include "base/pattern.h"
#include "knowledge/table.h"
#include "support/scratch_root.h"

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
    EXPECT_EQ(name_of(entry->effect.impact), item["impact"].text()) << entry->id;
  }
}

TEST(Catalog, AMistakeIsRefusedWithItsPlace) {
  const auto error_of = [](const std::string& more) {
    return message_of(parse_catalog("- {id: x, layer: kernel, severity: error, impact: gpu, " + more + "}"));
  };
  EXPECT_EQ(error_of("fix: [{text: a, action: reset, with: {gpu: b}}]"), "");
  EXPECT_EQ(error_of("cures: reset"), "findings.yaml: x: unknown key 'cures'");
  EXPECT_THAT(error_of("cure: pray"), testing::HasSubstr("x: at /cure"));
  EXPECT_EQ(error_of("fix: [{text: a}, {txt: b}]"), "findings.yaml: x: step 2: unknown key 'txt'");
  EXPECT_EQ(error_of("fix: [{action: pray}]"), "findings.yaml: x: step 1: it has no valid action");
  EXPECT_EQ(error_of("fix: [{action: reboot, command: a}]"),
            "findings.yaml: x: step 1: unknown key 'command'");
  EXPECT_EQ(error_of("fix: [{action: reset, with: {unit: a}}]"),
            "findings.yaml: x: step 1: unknown key 'unit'");
  EXPECT_EQ(error_of("fix: [{action: create-links, with: {a: b}}]"),
            "findings.yaml: x: step 1: unknown key 'a'");
}

Strings consequences_of(const CatalogEntry& entry) {
  Strings ids = entry.explains;
  ids.insert(ids.end(), entry.explains_on_same_subject.begin(), entry.explains_on_same_subject.end());
  return ids;
}

TEST(Catalog, ConsequencesExistAndFormNoCycle) {
  for (const CatalogEntry& entry : catalog()) {
    Strings reached = consequences_of(entry);
    for (size_t at = 0; at < reached.size(); ++at) {
      const CatalogEntry* consequence = find_entry(reached[at]);
      ASSERT_NE(consequence, nullptr) << entry.id << " leads to " << reached[at];
      for (const std::string& id : consequences_of(*consequence)) add_once(reached, id);
    }
    EXPECT_FALSE(has(reached, entry.id)) << entry.id << " explains itself";
  }
}

TEST(Catalog, EveryFaultOfTheNodeHasACure) {
  for (const CatalogEntry& entry : catalog())
    EXPECT_EQ(entry.effect.cure == Cure::none, entry.effect.impact == Impact::workload) << entry.id;
}

TEST(Catalog, AResetOrRebootIsTheCureExactlyWhereAStepMakesOne) {
  for (const CatalogEntry& entry : catalog()) {
    const Cure cure = entry.effect.cure;
    const bool is_disruptive = cure == Cure::reset || cure == Cure::reboot;
    EXPECT_EQ(disruptive_cure_in(entry.fix), is_disruptive ? std::optional(cure) : std::nullopt) << entry.id;
  }
}

TEST(Catalog, NoActionIsWrittenAsAPlainCommand) {
  const Pattern typed(R"(^sudo (reboot|nvidia-modprobe|systemctl|gpunode (repair|cdi|runtime|drop-in)))");
  for (const CatalogEntry& entry : catalog()) {
    for (const FixStep& step : entry.fix) EXPECT_TRUE(step.action || !typed.find(step.command)) << entry.id;
  }
}

TEST(Action, ABlankIsFilledOnceAndQuoted) {
  Action write = action::WriteCdiSpec{};
  fill_blank(write, "gpu", "0");
  EXPECT_TRUE(has_blank(write));
  EXPECT_EQ(command_of(write), "sudo gpunode cdi generate --output=<spec-file>");
  fill_blank(write, "spec-file", "/a; b");
  fill_blank(write, "spec-file", "/other");
  EXPECT_FALSE(has_blank(write));
  EXPECT_EQ(target_of(write), "/a; b");
  EXPECT_EQ(command_of(write), "sudo gpunode cdi generate --output='/a; b'");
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
