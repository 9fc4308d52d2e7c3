#include "knowledge/error_codes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "knowledge/catalog.h"
#include "knowledge/code_mentions.h"
#include "knowledge/log_cleaner.h"

namespace gpunode {
namespace {

using Codes = std::vector<Code>;

Codes codes_in(std::string_view text) {
  Codes codes;
  const std::string clean = clean_log(text);
  for (const CodeMention& mention : find_code_mentions(FoldedText(clean))) {
    if (codes.empty() || codes.back() != mention.code) codes.push_back(mention.code);
  }
  return codes;
}

TEST(ErrorCodes, EachHasAMeaningAndKnownCauses) {
  for (const ErrorCode& code : all_error_codes()) {
    EXPECT_EQ(find_error_code(code.api, code.number), &code) << code.number;
    EXPECT_FALSE(code.names.empty() || code.meaning.empty()) << code.number;
    for (const std::string& id : code.causes) EXPECT_NE(find_entry(id), nullptr) << id;
  }
  EXPECT_EQ(find_error_code(Api::cuda, 0), nullptr);
}

TEST(ErrorCodes, EachIsFoundByEveryNameAndByNumber) {
  for (const ErrorCode& error : all_error_codes()) {
    const bool is_cuda = error.api == Api::cuda;
    const Code code{is_cuda ? CodeKind::cuda : CodeKind::nvml, error.number};
    const std::string api = is_cuda ? "cuda " : "nvml ";
    for (const std::string& name : error.names)
      EXPECT_EQ(codes_in("failed: " + name + "\n"), Codes{code}) << name;
    EXPECT_EQ(codes_in(api + "error " + std::to_string(error.number)), Codes{code}) << error.number;
    EXPECT_EQ(parse_code_query(api + std::to_string(error.number)), code) << error.number;
  }
}

TEST(CodeMentions, AreReadFromTheWordsAroundThem) {
  using enum CodeKind;
  const std::vector<std::pair<std::string, Codes>> cases = {
      {"cuInit returned 999", {{cuda, 999}}},
      {"cuda driver library init failure: 802", {{cuda, 802}}},
      {"cuInit(0) failed with error code: 3", {{cuda, 3}}},
      {"cudaGetDeviceCount returned 35\n-> see above", {{cuda, 35}}},
      {"Error 802: system not yet initialized", {{cuda, 802}}},
      {"RuntimeError: cuda runtime error (38) : of an old release", {}},
      {"RuntimeError: cuda runtime error (100) :", {{cuda, 100}}},
      {"CUDA error: invalid device function", {{cuda, 98}}},
      {"NCCL WARN Cuda failure 'out of memory'", {{cuda, 2}}},
      {"nvmlInit_v2() failed: 18", {{nvml, 18}}},
      {"pynvml.NVMLError_GpuIsLost", {{nvml, 15}}},
      {"failed to initialize NVML: ERROR_LIBRARY_NOT_FOUND", {{nvml, 12}}},
      {"NVRM: Xid (0000:03:00): 14, Channel 00000001", {{xid, 14}}},
      {"NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=7", {{xid, 94}}},
      {"NVRM: Xid (PCI:0000:3b:00): 250, new", {{xid, 250}}},
      {"NVRM: Xid (PCI:0000:3b:00): 145, RLW_SRC_TRACK Nonfatal XC0", {{xid, 145, true}}},
      {"SXid (PCI:0000:05:00.0): 20034, Fatal, Link 62", {{sxid, 20034}}},
      {"SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32", {{sxid, 12028, true}}},
      {"XidCriticalError: Xid=79 on Device=GPU-1", {{xid, 79}}},
      {R"(DCGM_FI_DEV_XID_ERRORS{gpu="0",device="nvidia0"} 48)", {{xid, 48}}},
      {"saw Xids 48, 63 and 94", {{xid, 48}, {xid, 63}, {xid, 94}}},
  };
  for (const auto& [text, codes] : cases) EXPECT_EQ(codes_in(text), codes) << text;
}

TEST(CodeMentions, AreNotReadFromOrdinaryNumbers) {
  for (const char* text :
       {"step 79 of 119 done, 802 samples", "built for CUDA 12 on cuda:1", "CUDA 11.8, NVML 12",
        "Error 500: Internal Server Error", "DHCPACK xid=0x4f", "oldest xid 731204", "cuda error 2025-03-04",
        "DCGM_FI_DEV_XID_ERRORS{gpu=\"0\"} 0", "cudaMalloc returned 0", "cudaDriverVersion 120",
        "the maxid 79"}) {
    EXPECT_EQ(codes_in(text), Codes{}) << text;
  }
  for (const char* text : {"79", "error 2", "error 404", "cuda 12.4", "cuda 35 is slow"}) {
    EXPECT_EQ(parse_code_query(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace gpunode
