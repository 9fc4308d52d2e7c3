#include <gtest/gtest.h>

#include <algorithm>

#include "diagnose/findings.h"

namespace gpunode {
namespace {

std::vector<Finding> rank_all(const Findings& findings) {
  std::vector<Finding> unranked = findings.finish();
  return rank(unranked);
}

// Takes findings as "id subject", and gives "id subjects < explained ids".
Strings ranked(const Strings& raised) {
  Findings findings;
  for (const std::string& one : raised) {
    const auto [id, subject] = cut(one, " ");
    findings.raise(id, std::string(subject), "summary");
  }
  Strings rows;
  for (Finding& one : rank_all(findings)) {
    std::ranges::sort(one.subjects);
    std::ranges::sort(one.explains);
    rows.emplace_back(
        trim(one.id + " " + join(one.subjects) + (one.explains.empty() ? "" : " < " + join(one.explains))));
  }
  return rows;
}

void expect_in_any_order_raised(Strings raised, const Strings& wanted) {
  std::ranges::sort(raised);
  do {
    EXPECT_EQ(ranked(raised), wanted) << join(raised);
  } while (std::ranges::next_permutation(raised).found);
}

TEST(Ranking, GoesBySeverityAndThenByLayer) {
  const Strings wanted = {"uvm-not-loaded", "cuda-too-new pod", "gpu-thermal-slowdown a"};
  expect_in_any_order_raised(wanted, wanted);
}

TEST(Ranking, OneFaultOnManySubjectsIsOneFinding) {
  expect_in_any_order_raised({"nvlink-down a", "nvlink-down b", "nvlink-down a"}, {"nvlink-down a, b"});
}

TEST(Ranking, ACauseExplainsTheConsequencesOfItsConsequences) {
  expect_in_any_order_raised({"nouveau-loaded a", "driver-not-loaded", "driver-libs-not-injected pod"},
                             {"nouveau-loaded a < driver-libs-not-injected, driver-not-loaded"});
}

TEST(Ranking, OneGpusFaultDoesNotHideAnothers) {
  expect_in_any_order_raised({"gpu-fell-off-bus a", "gpu-xid-fault a", "gpu-xid-fault b"},
                             {"gpu-fell-off-bus a < gpu-xid-fault", "gpu-xid-fault b"});
}

TEST(Ranking, AMilderFindingExplainsNoError) {
  for (const Severity severity : {Severity::warning, Severity::info}) {
    Findings findings;
    findings.raise("driver-root-empty", "", "summary").as(severity);
    findings.raise("driver-libs-not-injected", "pod", "summary");
    EXPECT_EQ(rank_all(findings).at(0).id, "driver-libs-not-injected");
  }
}

}  // namespace
}  // namespace gpunode
