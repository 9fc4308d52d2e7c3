#include "knowledge/signatures.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <utility>

#include "knowledge/catalog.h"
#include "knowledge/explain.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

Strings texts_in(std::string_view log) {
  Strings texts;
  for (const SignatureMatch& match : match_signatures(log)) texts.push_back(match.text);
  return texts;
}

std::string as_utf16(std::string_view ascii, bool big_endian) {
  std::string out = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) out += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return out;
}

TEST(Signatures, EveryRowIsComplete) {
  for (const Signature& signature : all_signatures()) {
    EXPECT_FALSE(signature.causes.empty() || signature.source.empty()) << signature.phrase;
    for (const std::string& id : signature.causes) EXPECT_NE(find_entry(id), nullptr) << id;
  }
  for (const char* table : {"signatures.tsv", "kernel_messages.tsv"}) {
    for (const Views& row : read_table(table)) {
      if (row[1].empty() && row[2].empty()) continue;  // only an event
      EXPECT_THAT(row[1], testing::AnyOf("decisive", "likely", "weak", "victim", "incidental")) << row[0];
    }
  }
}

std::string example_of(const Signature& signature) {
  return "12:00 " + replace_all(replace_all(signature.phrase, "*", ""), " ... ", " some words ") + " \n";
}

// Case and punctuation are ignored, so rows that look different can match exactly the same text.
TEST(Signatures, NoTwoRowsMatchTheSameText) {
  for (const Signature& signature : all_signatures()) {
    std::set<std::pair<size_t, size_t>> spans;
    const std::string example = example_of(signature);
    for (const PhraseMatch& match : locate_signatures(FoldedText(example)))
      EXPECT_TRUE(spans.emplace(match.span.begin, match.span.end).second) << signature.phrase;
  }
}

// A new row can hide or outvote an older one, and so can an error code within the message.
TEST(Signatures, EveryRowDecidesTheExplanationOfItsMessage) {
  for (const Signature& signature : all_signatures()) {
    const std::vector<Cause> causes = explain_text(example_of(signature)).causes;
    ASSERT_FALSE(causes.empty()) << signature.phrase;
    EXPECT_EQ(causes[0].entry->id, signature.causes.at(0)) << signature.phrase;
    EXPECT_EQ(causes[0].decisive, signature.strength == Strength::decisive) << signature.phrase;
  }
}

TEST(Signatures, SurviveHowLogsAreSavedAndQuoted) {
  const std::string plain = "no runtime for \"nvidia\" is configured";
  for (const std::string& log : {
           std::string(R"(err="failed: \"no runtime for \\\"nvidia\\\" is configured\"")"),
           std::string(R"({"log":"x\nno runtime for \u0022nvidia\u0022 is \u001b[1mconfigured\n"})"),
           std::string(
               "\x1b[1;31mNO RUNTIME\x1b[0m for \xe2\x80\x9cnvidia\xe2\x80\x9d is\xc2\xa0 configured"),
           std::string("no runtime for &quot;nvidia&quot; is configured"),
           std::string("no runtime\r\n    for \"nvi\r\ndia\"   is configured"),
           "\xef\xbb\xbf" + plain,
           as_utf16(plain, false),
           as_utf16(plain, true),
       }) {
    const std::vector<SignatureMatch> matches = match_signatures(log);
    ASSERT_EQ(matches.size(), 1) << printable(log);
    EXPECT_EQ(matches[0].causes.at(0), "runtime-not-configured");
  }
}

TEST(Signatures, SpanTheLinesOfOneKernelRecord) {
  for (const char* line_break : {"\nMar  4 10:01:02 node-1 kernel: [ 12.345678] ", "\\x0a", "#012", " "}) {
    const std::string log = replace_all(
        "NVRM: installed in this system is not supported by open\n"
        "NVRM: nvidia.ko because it does not include the required GPU\n"
        "NVRM: System Processor (GSP).",
        "\n", line_break);
    EXPECT_THAT(texts_in(log), testing::Contains("does not include the required GPU System Processor"))
        << log;
  }
}

TEST(Signatures, KeepNothingElseFromTheLine) {
  EXPECT_EQ(texts_in("token=hunter2 mount error: file creation failed: /hunter2/lib.so: file exists hunter2"),
            Strings{"mount error: file creation failed: ... file exists"});
  EXPECT_EQ(texts_in("unsatisfied condition: cuda>=12.8, token=hunter2"),
            Strings{"unsatisfied condition: cuda>=12.8"});
}

TEST(Signatures, ASpecificMessageHidesTheGeneralOneInsideIt) {
  const std::vector<SignatureMatch> matches =
      match_signatures("load library failed: libnvidia-ml.so.1: cannot open shared object file");
  ASSERT_EQ(matches.size(), 1);
  EXPECT_EQ(matches[0].causes.at(0), "engine-cannot-see-host-driver");
  EXPECT_FALSE(matches[0].decisive);
}

TEST(Signatures, AChoiceStandsForEachOfItsWordings) {
  EXPECT_EQ(wordings_of("a <b|c> d< e|> >= 1"),
            (Strings{"a b d e >= 1", "a b d >= 1", "a c d e >= 1", "a c d >= 1"}));
  EXPECT_EQ(wordings_of("<core-library>*"), (Strings{"libcuda.so*", "libnvidia-ml.so*"}));
}

// doctor raises findings from these matches.
TEST(Signatures, ASymptomTellsLittleAndARoutineMessageNothing) {
  EXPECT_FALSE(match_signatures("libcudnn.so.8: cannot open shared object file").at(0).telling);
  EXPECT_EQ(texts_in("CUDA is not available, using the CPU\nGPU available: False"), Strings{});
}

TEST(Signatures, EachIsReportedOnce) {
  const std::vector<SignatureMatch> matches = match_signatures("nvml: GPU is lost\nnvml: GPU is lost\n");
  ASSERT_EQ(matches.size(), 1);
  EXPECT_TRUE(matches[0].decisive);
}

TEST(Signatures, AGapIsShort) {
  EXPECT_EQ(texts_in("mount error: file creation failed: " + std::string(300, 'x') + " file exists"),
            Strings{"mount error: file creation failed"});
}

TEST(Signatures, HarmlessLinesMatchNothing) {
  for (const char* line : {
           "nvidia: module verification failed: signature and/or required key missing - tainting kernel",
           "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15",
           "pci 0000:3b:00.0: BAR 8: failed to assign [mem size 0x1000000000 64bit pref]",
           "NCCL INFO NET/Plugin: Could not find: libnccl-net.so. Using internal plugin.",
           "NCCL INFO Failed to open libibverbs.so[.1]",
           "NCCL INFO Call to ibv_reg_mr_iova2 skipped, internal_name doesn't exist",
           "TF-TRT Warning: Could not find TensorRT",
           "Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot open shared "
           "object file",
           "Not collecting DCP metrics: This request is serviced by a module of DCGM that is not currently "
           "loaded",
           "HW Thermal Slowdown : Not Active\nHW Power Brake Slowdown : Not Active\nRemapping Failure "
           "Occurred : No",
           "nvc_info.c:397] missing library libnvidia-nscq.so",
           "the GPU is lostness itself",
       }) {
    EXPECT_EQ(texts_in(line), Strings{}) << line;
  }
}

TEST(Signatures, DamagedTextGivesPrintableMatches) {
  const Strings debris = {"\\",   "\\x", "\\u00", "\x1b[", "#012", "NVRM:", "\n", std::string(1, '\0'),
                          "\xff", "^[[", "&"};
  // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): the run must repeat
  std::mt19937 random(1);
  size_t matches = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string log = replace_all(all_signatures()[random() % all_signatures().size()].phrase, "*", "\x07x");
    for (int edit = 0; edit < 3; ++edit)
      log.insert(random() % (log.size() + 1), debris[random() % debris.size()]);
    for (const std::string& text : texts_in(log)) {
      EXPECT_EQ(text, printable(text));
      ++matches;
    }
  }
  EXPECT_GT(matches, 0);
}

}  // namespace
}  // namespace gpunode
