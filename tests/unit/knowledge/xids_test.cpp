#include "knowledge/xids.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "knowledge/catalog.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

TEST(Xids, EveryNumberIsListedOnceWithItsMeaning) {
  int next = 1;
  for (const Xid& xid : all_xids()) {
    EXPECT_EQ(xid.number, next++);
    EXPECT_FALSE(xid.meaning.empty() || xid.action.empty()) << xid.number;
  }
  EXPECT_GT(next, 172);
  EXPECT_EQ(find_xid(0), nullptr);
  EXPECT_EQ(find_xid(next), nullptr);
}

TEST(Xids, ClassesAreSpelledRight) {
  for (const Views& row : read_table("xids.tsv")) {
    EXPECT_THAT(row[1], testing::AnyOf("application", "notice", "hardware", "verdict")) << row[0];
  }
}

TEST(Xids, AllButApplicationXidsBlameTheNode) {
  for (const Xid& xid : all_xids()) {
    for (const std::string& id : xid.causes) ASSERT_NE(find_entry(id), nullptr) << id;
    const bool blames_node = !xid.causes.empty() && find_entry(xid.causes.front())->layer != Layer::workload;
    EXPECT_EQ(blames_node, xid.kind != XidClass::application) << xid.number;
  }
}

TEST(Xids, TheCommonOnesHaveTheirClassAndCause) {
  struct Case {
    std::vector<int> numbers;
    XidClass kind;
    std::string cause;
  };
  const std::vector<Case> cases = {
      {{8, 13, 31, 32, 43, 68, 69, 137}, XidClass::application, "application-fault"},
      {{63}, XidClass::notice, "gpu-reset-pending"},
      {{92, 93, 109, 121, 157, 161}, XidClass::notice, "gpu-xid-fault"},
      {{48, 64, 95, 140, 171, 172}, XidClass::hardware, "gpu-memory-ecc-fault"},
      {{79}, XidClass::hardware, "gpu-fell-off-bus"},
      {{119, 120}, XidClass::hardware, "gsp-firmware-failure"},
      {{54, 62, 74, 110, 136, 143, 144, 150, 155, 158, 169}, XidClass::hardware, "gpu-xid-fault"},
      {{154}, XidClass::verdict, "gpu-xid-fault"},
  };
  for (const auto& [numbers, kind, cause] : cases) {
    for (const int number : numbers) {
      EXPECT_EQ(find_xid(number)->kind, kind) << number;
      EXPECT_EQ(find_xid(number)->causes.at(0), cause) << number;
    }
  }
}

}  // namespace
}  // namespace gpunode
