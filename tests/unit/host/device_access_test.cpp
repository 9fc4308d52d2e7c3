#include <gtest/gtest.h>

#include "host/device_filter.h"
#include "host/pci.h"
#include "support/binary_files.h"
#include "support/device_programs.h"

namespace gpunode {
namespace {

const DeviceNode kGpu1{.major_number = 195, .minor_number = 1};

TEST(DeviceList, MustGrantReadingAndWriting) {
  for (const char* list : {"a *:* rwm", "c 195:* rw", "c 1:3 rwm\nc 195:1 rw"})
    EXPECT_TRUE(device_list_allows(list, kGpu1)) << list;
  for (const char* list : {"", "c *:* m", "b 195:1 rw", "c 195:1 r", "c 195:10 rw", "c 195"})
    EXPECT_FALSE(device_list_allows(list, kGpu1)) << list;
}

TEST(DeviceProgram, MustGrantReadingAndWritingOfThisDevice) {
  constexpr int kBoth = BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE;
  EXPECT_EQ(device_program_allows(runc_program(195, 1, kBoth), kGpu1), true);
  EXPECT_EQ(device_program_allows(runc_program(195, 0, kBoth), kGpu1), false);
  EXPECT_EQ(device_program_allows(runc_program(1, 1, kBoth), kGpu1), false);
  EXPECT_EQ(device_program_allows(runc_program(195, 1, BPF_DEVCG_ACC_READ), kGpu1), false);
}

TEST(DeviceProgram, OneOfAnUnknownKindGivesNoAnswer) {
  for (const bpf_insn first :
       {bpf_insn{.code = BPF_JMP | BPF_CALL}, bpf_insn{.code = BPF_JMP | BPF_JA, .off = -1},
        bpf_insn{.code = BPF_JMP | BPF_JA, .off = 9}, bpf_insn{.code = BPF_LDX | BPF_MEM | BPF_W, .off = 12}})
    EXPECT_EQ(device_program_allows(std::array{first, bpf_insn{.code = BPF_JMP | BPF_EXIT}}, kGpu1),
              std::nullopt);
}

// Error reporting comes first, and points at `next`. ACS is at 0x108.
std::string bridge_config(uint32_t next, uint32_t acs_control) {
  return std::string(0x100, '\0') +
         bytes_of(std::array<uint32_t, 4>{next << 20U | 1U, 0, 0x000d, acs_control << 16U | 0x1fU});
}

TEST(Acs, OnlyTheRedirectControlsCount) {
  EXPECT_TRUE(acs_redirects(bridge_config(0x108, 0x4)));
  EXPECT_TRUE(acs_redirects(bridge_config(0x108, 0x8)));
  EXPECT_FALSE(acs_redirects(bridge_config(0x108, 0x1)));
}

TEST(Acs, ALoopingOrShortListRedirectsNothing) {
  EXPECT_FALSE(acs_redirects(bridge_config(0x100, 0xc)));
  EXPECT_FALSE(acs_redirects(bridge_config(0xffc, 0xc)));
  EXPECT_FALSE(acs_redirects(std::string(64, '\xff')));
}

}  // namespace
}  // namespace gpunode
