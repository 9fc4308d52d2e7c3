#include "knowledge/explain.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace gpunode {
namespace {

using testing::ElementsAre;

Strings ids_of(const Explanation& explanation) {
  Strings ids;
  for (const Cause& cause : explanation.causes) ids.push_back(cause.entry->id);
  return ids;
}

Strings causes_of(std::string_view text) { return ids_of(explain_text(text)); }

TEST(Explain, KnowsEveryId) {
  for (const CatalogEntry& entry : catalog()) EXPECT_EQ(causes_of(entry.id), Strings{entry.id});
  EXPECT_THAT(causes_of("error[cdi-spec-stale]:"), ElementsAre("cdi-spec-stale"));
  EXPECT_THAT(causes_of("SHM_TOO_SMALL no-gpu"), ElementsAre("no-gpu", "shm-too-small"));
  EXPECT_THAT(causes_of("there is no-gpu here"), ElementsAre());
}

TEST(Explain, ListsTheCandidatesOfAnAmbiguousMessageInOrder) {
  const Explanation explanation = explain_text("Failed to initialize NVML: Unknown Error");
  EXPECT_THAT(ids_of(explanation), ElementsAre("device-access-revoked", "no-cgroups-misset"));
  EXPECT_FALSE(explanation.causes.at(0).decisive);
}

TEST(Explain, PutsTheRootCauseOfALogFirst) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"CUDA error: unspecified launch failure\nNVRM: Xid (PCI:0000:3b:00): 79, GPU", "gpu-fell-off-bus"},
      {"Xid 13\nXid 45\nXid 63\nXid 48\nXid 154", "gpu-memory-ecc-fault"},
      {"Xid 154\nXid 119", "gsp-firmware-failure"},
      {"RmInitAdapter failed! (0x22:0x56:884)\nNo devices were found", "open-module-required"},
      {"no kernel image is available for execution\nDriver/library version mismatch",
       "driver-version-mismatch"},
      {"an illegal memory access was encountered\nUnable to determine the device handle for GPU0",
       "gpu-fell-off-bus"},
      {"NCCL error: unhandled cuda error\nCUDA out of memory", "gpu-out-of-memory"},
      {"failed call to cuInit: CUDA_ERROR_UNKNOWN", "uvm-not-loaded"},
      {"API mismatch: the client has the version 550.90.07, but", "driver-version-mismatch"},
      {"Xid 31\nfailed call to cuInit", "gpu-not-requested"},
  };
  for (const auto& [log, cause] : cases) EXPECT_EQ(causes_of(log).at(0), cause) << log;
}

TEST(Explain, DropsTheCandidatesThatAnotherLineRulesOut) {
  EXPECT_THAT(causes_of("Error 802: system not yet initialized\n"
                        "GPU driver interface version 530.30.02 don't match with driver version 530.41.03"),
              ElementsAre("fabric-manager-version-mismatch"));
}

TEST(Explain, TwoAmbiguousMessagesFavourTheCauseTheyShare) {
  EXPECT_EQ(causes_of("No CUDA GPUs are available\nFailed to initialize NVML: Unknown Error").at(0),
            "device-access-revoked");
}

TEST(Explain, ExplainsACodeThatHasNoFinding) {
  for (const char* text :
       {"nvml 3", "cudaErrorNotReady",
        "Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)"}) {
    const Explanation explanation = explain_text(text);
    EXPECT_THAT(ids_of(explanation), ElementsAre()) << text;
    EXPECT_EQ(explanation.codes.size(), 1) << text;
  }
}

TEST(Explain, ANonfatalLinkErrorProvesNothing) {
  EXPECT_TRUE(explain_text("Xid (PCI:0000:3b:00): 149, NETIR Fatal XC0").causes.at(0).decisive);
  EXPECT_FALSE(explain_text("Xid (PCI:0000:3b:00): 149, NETIR Nonfatal XC0").causes.at(0).decisive);
}

TEST(Explain, ReadsAnXidHoweverItWasPasted) {
  for (const char* text : {"NVRM: Xid (0000:3b:00): 79, a", "f(x) xid(pci:0000:3B:00)79",
                           "Xid (PCI:0000:3b:00 GPU-I:05):\n  79"})
    EXPECT_THAT(causes_of(text), ElementsAre("gpu-fell-off-bus")) << text;
  for (const char* text :
       {"txid (0:1): 79", "xid (none): 79", "Xid (0:1): 79.5", "Xid (0:1): 79a", "Xid (0:1"})
    EXPECT_THAT(causes_of(text), ElementsAre()) << text;
}

TEST(Explain, OnlyALoadOfTheDriverItselfMakesAFaultOld) {
  const auto is_old_after = [](const std::string& line) {
    return explain_text("[ 5.0] NVRM: Xid (PCI:0000:3b:00): 79, a.\n[ 6.0] " + line).causes.at(0).is_old;
  };
  EXPECT_TRUE(is_old_after("NVRM: loading NVIDIA UNIX Open Kernel Module"));
  EXPECT_FALSE(is_old_after("nvidia-modeset: Loading NVIDIA UNIX Open Kernel Mode Setting Driver"));
}

// Cut short, the first line would read as Xid 11 and the second as a missing library in a container.
TEST(Explain, AMessageReadsTheSameWhereverTheStreamIsCut) {
  const std::string message =
      "Xid 119\nload library failed: libnvidia-ml.so.1: cannot open shared object file\n";
  const Strings expected = causes_of(message);
  constexpr size_t kWindow = size_t{256} << 10U;
  for (const size_t cut_at :
       {kWindow - 2 * PhraseFinder::kLongestMatch, kWindow - PhraseFinder::kLongestMatch, kWindow}) {
    for (const size_t lead : {0UL, 6UL, 8UL, 20UL, 40UL}) {
      std::string log = std::string(cut_at - lead - 1, '.') + "\n" + message;
      while (log.size() < kWindow + 8192) log += "\n";
      EXPECT_EQ(causes_of(log), expected) << cut_at << " - " << lead;
    }
  }
}

TEST(Explain, BytesMayArriveOneAtATime) {
  ClueCollector collector;
  for (const char byte : std::string("\x1b[31mNVRM: Xid (PCI:0000:3b:00): 119\x1b[0m, Timeout"))
    collector.feed({&byte, 1});
  EXPECT_THAT(ids_of(explain_clues(collector.finish())), ElementsAre("gsp-firmware-failure"));
}

TEST(Explain, SuggestsTheNearestId) {
  EXPECT_EQ(nearest_id("cdi-spec-stael"), "cdi-spec-stale");
  EXPECT_EQ(nearest_id("nouveau"), "nouveau-loaded");
  EXPECT_EQ(nearest_id("driver version mismatch"), "driver-version-mismatch");
  EXPECT_EQ(nearest_id("connection refused"), "");
  EXPECT_EQ(nearest_id("-"), "");
}

}  // namespace
}  // namespace gpunode
