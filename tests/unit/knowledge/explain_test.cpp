#include "knowledge/explain.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "knowledge/table.h"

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
      {"srun: error: n1: task 0: Exited with exit code 1\nCUDA out of memory", "gpu-out-of-memory"},
      {"cuInit() gave no device\nFailed to initialize NVML: Unknown Error", "device-access-revoked"},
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
  constexpr size_t kWindow = size_t{128} << 10U;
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

TEST(Explain, KnowsAFindingThatTheShimReported) {
  EXPECT_EQ(
      causes_of("OCI runtime create failed: gpunode: error[nouveau-loaded]: nouveau holds a GPU (the nvidia "
                "kernel module is not loaded). Fix: ..."),
      Strings{"nouveau-loaded"});
  EXPECT_THAT(causes_of("error[E0308]: mismatched types"), ElementsAre());
}

TEST(Explain, KnowsAMissingLibraryInAnyLoadersWords) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"OSError: libcusparseLt.so.0: cannot open shared object file: No such file", "cuda-library-mismatch"},
      {"\tlibnppig.so.12 => not found", "cuda-library-mismatch"},
      {"Error loading shared library libnvidia-ml.so.1: No such file or directory",
       "driver-libs-not-injected"},
      {"Unable to load shared library 'libnvoptix.so.1'", "driver-capability-missing"},
  };
  for (const auto& [log, cause] : cases) EXPECT_EQ(causes_of(log).at(0), cause) << log;
  EXPECT_THAT(causes_of("libcudnn.so.9 => /lib/libcudnn.so.9\nlibz.so.1 => not found"), ElementsAre());
}

TEST(Explain, RanksASymptomsCausesByTheWordsAroundIt) {
  const std::string symptom = ">>> torch.cuda.is_available()\nFalse\n";
  EXPECT_EQ(causes_of(symptom).at(0), "framework-cpu-only");
  EXPECT_EQ(causes_of("In a pod that Docker runs:\n" + symptom).at(0), "gpu-not-requested");
  EXPECT_EQ(causes_of(symptom + "It worked until the laptop was suspended.").at(0),
            "uvm-broken-after-suspend");
  EXPECT_EQ(explain_text("$ podman run\n" + symptom).context, Strings{"Podman"});
  EXPECT_THAT(causes_of("torch.cuda.is_available()\nTrue\nin docker, after a suspend"), ElementsAre());
}

TEST(Explain, AContextAdmitsACauseThatExplainsACandidate) {
  const std::string message = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver";
  EXPECT_FALSE(has(causes_of(message), "wsl-gpu-unavailable"));
  EXPECT_EQ(causes_of("On WSL2: " + message).at(0), "wsl-gpu-unavailable");
}

TEST(Explain, NoContextOutweighsAProof) {
  EXPECT_THAT(
      causes_of("WSL2: Driver/library version mismatch"),
      ElementsAre("driver-version-mismatch", "wsl-linux-driver-installed", "image-ships-driver-libs"));
}

TEST(Explain, EveryContextNamesKnownCauses) {
  for (const ErrorContext& context : all_contexts()) {
    EXPECT_GT(context.weight, 1) << context.name;
    for (const Strings& ids : {context.likelier, context.unlikelier}) {
      for (const std::string& id : ids) EXPECT_NE(find_entry(id), nullptr) << id;
    }
  }
}

TEST(Explain, NamesTheLowestProgramThatReportedAnUnknownError) {
  const auto program_of = [](std::string_view text) {
    return explain_text(text).reporter.value_or(ErrorReporter()).program;
  };
  EXPECT_EQ(program_of("NCCL WARN a new thing\nnvidia-ctk: fatal: another"), "the NVIDIA Container Toolkit");
  EXPECT_EQ(program_of("[ 5.1] NVRM: frobnication failed"), "the NVIDIA kernel module");
  EXPECT_EQ(program_of("nvidia-ctk is installed\nerror: disk full"), "");
  EXPECT_EQ(program_of("nvidia-ctk: error: GPU is lost"), "");
}

TEST(Explain, AnyFailureOfSomeProgramsIsAFinding) {
  const Explanation explanation = explain_text("fabric manager: a new kind of failure");
  EXPECT_THAT(ids_of(explanation), ElementsAre("fabric-manager-not-running"));
  EXPECT_FALSE(explanation.causes.at(0).decisive);
  EXPECT_THAT(causes_of("fabric manager has started"), ElementsAre());
}

TEST(Explain, EachProgramIsFoundByEachOfItsWords) {
  for (const Views& row : read_table("reporters.tsv")) {
    for (const std::string& id : causes_named(row[4])) EXPECT_NE(find_entry(id), nullptr) << id;
    for (const std::string_view word : words(row[2], "|")) {
      const std::string line = "panic in " + std::string(word);
      const ErrorReporter reporter = explain_text(line).reporter.value_or(ErrorReporter());
      EXPECT_EQ(reporter.program, row[0]) << word;
      EXPECT_EQ(name_of(reporter.layer), row[1]) << word;
    }
  }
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
