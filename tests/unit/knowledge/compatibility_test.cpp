#include "knowledge/compatibility.h"

#include <gtest/gtest.h>

namespace gpunode {
namespace {

TEST(Compatibility, ADeviceIdGivesItsGeneration) {
  const auto generation = [](unsigned id) { return find_generation(id).value_or(GpuGeneration()); };
  for (const auto& [id, name] : {std::pair(0x102dU, "Kepler"),
                                 {0x15f8U, "Pascal"},
                                 {0x1db4U, "Volta"},
                                 {0x1eb8U, "Turing"},
                                 {0x2237U, "Ampere"},
                                 {0x2330U, "Hopper"},
                                 {0x27b8U, "Ada"},
                                 {0x2901U, "Blackwell"},
                                 {0xffffU, ""}})
    EXPECT_EQ(generation(id).name, name);
  EXPECT_TRUE(generation(0x1db4).needs_proprietary);
  EXPECT_TRUE(generation(0x2901).needs_open);
  EXPECT_EQ(generation(0x102d).last_branch, 470);
}

TEST(Compatibility, ADriverRunsEveryMinorVersionOfItsCuda) {
  for (const auto& [driver, cuda] :
       {std::pair("390.157", 0), {"470.256.02", 11}, {"525.60.13", 12}, {"575.57.08", 12}, {"580.65.06", 13}})
    EXPECT_EQ(newest_cuda_for(Version(driver)), cuda) << driver;
  EXPECT_EQ(oldest_driver_for(12), "525.60.13");
  EXPECT_EQ(oldest_driver_for(99), "");
}

TEST(Compatibility, ANewerCdiVersionNeedsANewerEngine) {
  EXPECT_LT(Version(first_release_with_cdi("containerd", Version("0.5.0"))),
            Version(first_release_with_cdi("containerd", Version("0.7.0"))));
  EXPECT_EQ(first_release_with_cdi("enroot", Version("0.5.0")), "");
}

TEST(Compatibility, EveryBadCombinationHasARemedyAndASource) {
  ASSERT_FALSE(bad_combinations().empty());
  for (const Combination& one : bad_combinations())
    EXPECT_FALSE(one.symptom.empty() || one.remedy.empty() || one.source.empty());
}

}  // namespace
}  // namespace gpunode
