#include "host/kernel_log.h"

#include <gtest/gtest.h>

#include "base/format.h"

namespace gpunode {
namespace {

KernelLog parse_log(std::string_view log) {
  KernelLogParser parser;
  for (const std::string_view record : lines(log)) parser.add_record(record);
  return parser.events();
}

std::string summary_of(std::string_view log) {
  Strings events;
  for (const KernelEvent& one : parse_log(log)) {
    events.push_back(fmt::format("{}{}{}{}", one.kind, one.code != 0 ? fmt::format(" {}", one.code) : "",
                                 one.fatal ? " fatal" : "", one.gpu.empty() ? "" : " " + one.gpu));
  }
  return join(events);
}

// A message as the driver prints it, and its events.
const std::vector<std::pair<std::string, std::string>> kMessages = {
    {"NVRM: Xid (0000:03:00): 14, Channel 00000001", "xid 14 0000:03:00.0"},
    {"NVRM: Xid (PCI:0000:3B:00): 63, pid=1896, Row Remapper: New row", "xid 63 0000:3b:00.0"},
    {"NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
     "xid 79 0000:3b:00.0"},
    {"NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, Contained", "xid 94 0000:3b:00.0"},
    {"NVRM: Xid (PCI:0000:3b:00): 45, Ch 00000010 caused by previous Xid 48", ""},
    {"NVRM: Xid (PCI:0019:01:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link -1", "xid 149 fatal 0019:01:00.0"},
    {"NVRM: Xid (PCI:0019:01:00): 145, RLW_SRC_TRACK Nonfatal XC0 i0 Link 08", "xid 145 0019:01:00.0"},
    {"NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x1",
     "xid 154 0000:3b:00.0"},
    {"NVRM: Xid (PCI:0000:3b:00): 119, Timeout waiting for RPC from GSP!", "xid 119 0000:3b:00.0"},
    {"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 62 LTSSM Fault Up\n"
     "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Data {0x0}",
     "sxid 20034 fatal 0000:05:00.0"},
    {"NVRM: API mismatch: the client has the version 550.54.15, but\nNVRM: this kernel module has",
     "api-mismatch"},
    {"NVRM: API mismatch: the client 'python' (pid 7)\nNVRM: has the version 580.65.06", "api-mismatch"},
    {"NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", "fell-off-bus 0000:3b:00.0"},
    {"NVRM: The NVIDIA GPU 0000:3b:00.0\nNVRM: (PCI ID: 10de:2330) installed in this system has\n"
     "NVRM: fallen off the bus and is not responding to commands.",
     "fell-off-bus 0000:3b:00.0"},
    {"NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x23:0x65:1426)", "init-failed 0000:3b:00.0"},
    {"NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x40:2168)", "gsp-failed 0000:3b:00.0"},
    {"NVRM: RmFetchGspRmImages: No firmware image found", "gsp-failed"},
    {"NVRM: _kgspBootGspRm: unexpected WPR2 already up, cannot proceed with booting GSP", "gsp-failed"},
    {"NVRM: The NVIDIA GPU 0000:3b:00.0 (PCI ID: 10de:2901)\n"
     "NVRM: installed in this system requires use of the NVIDIA open kernel modules.",
     "open-module-required 0000:3b:00.0"},
    {"NVRM: The NVIDIA GPU 0000:3b:00.0 (PCI ID: 10de:1db4)\nNVRM: installed in this system is not supported "
     "by open\n"
     "NVRM: nvidia.ko because it does not include the required GPU\nNVRM: System Processor (GSP).",
     "no-gsp 0000:3b:00.0"},
    {"NVRM:  supported through the NVIDIA 580.xx Legacy drivers. Please", "unsupported-gpu"},
    {"NVRM: installed in this system is not supported by the\nNVRM: NVIDIA 470.82.01 driver release.",
     "unsupported-gpu"},
    {"NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\nNVRM: BAR1 is 0M @ 0x0 "
     "(PCI:0000:3b:00.0)",
     "bar-invalid 0000:3b:00.0"},
    {"NVRM: GPU 0000:3b:00.0: GPU does not have the necessary power cables connected.",
     "power-cables 0000:3b:00.0"},
    {"Lockdown: modprobe: unsigned module loading is restricted; see man kernel_lockdown.7",
     "module-rejected"},
    {"Loading of unsigned module is rejected", "module-rejected"},
    {"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15", "driver-loaded"},
    {"nvidia: module verification failed: signature and/or required key missing - tainting kernel", ""},
    {"nvidia 0000:3b:00.0: Direct firmware load for nvidia/525.60.13/gsp_ad10x.bin failed with error -2",
     "gsp-failed 0000:3b:00.0"},
    {"NVRM: BAR2 is 0M @ 0x00000000 (PCI:0000:3b:00.0)", "bar-invalid 0000:3b:00.0"},
    {"nvidia-uvm: Loaded the UVM driver, major device number 511.", "uvm-loaded"},
    {"nvidia: disagrees about version of symbol module_layout", "wrong-kernel"},
    {"PM: suspend exit", "resumed"},
    {R"(audit: type=1400 audit(1.2:3): avc:  denied  { read } for  pid=7 name="nvidiactl")",
     "selinux-denied"},
    {"NVRM: GPU 0000:3b:00.0: rm_init_adapter failed, device minor number 0", ""},
    {"nvidia-modeset: Loading NVIDIA UNIX Open Kernel Mode Setting Driver for x86_64  580.65.06", ""},
    {"nvidia-nvswitch0: has fallen off the bus", ""},
    {"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress", ""},
    {"nvidia-smi[7]: Xid (PCI:0000:3b:00): 79, not from the driver", ""},
    {"NVRM: Timeout waiting for lockdown release", ""},
    {"NVRM: GPU at PCI:0000:3b:00: GPU-0a1b2c3d", ""},
    {"pci 0000:3b:00.0: BAR 1: failed to assign [mem size 0x10000000]", ""},
};

TEST(KernelMessages, ReadTheSameFromKmsgDmesgAndSyslog) {
  for (const auto& [message, wanted] : kMessages) {
    EXPECT_EQ(summary_of("4,812,5140900,-;" + replace_all(message, "\n", "\\x0a")), wanted) << message;
    const std::string on_new_lines = "\n" + message;
    for (const char* line_start : {"\n", "\n[    5.140900] ", "\n[Tue Mar  4 10:00:02 2025] ",
                                   "\n2025-03-04T10:00:02,000000+00:00 ", "\nMar  4 10:00:02 node1 kernel: "})
      EXPECT_EQ(summary_of(replace_all(on_new_lines, "\n", line_start)), wanted) << line_start << message;
  }
}

// This fails if an earlier row takes the line, or if the line has none of kKernelEventWords.
TEST(KernelMessages, EveryRowOfTheTableCanBecomeItsEvent) {
  for (const KernelMessage& row : all_kernel_messages()) {
    const std::string start = is_of_adapter(row.kind)
                                  ? fmt::format("{} 0000:5e:00.0:", cut(row.context, " ").first)
                                  : std::string(row.context);
    const std::string line = fmt::format("{} {}", start, replace_all(row.phrase, "*", ""));
    const KernelLog log = parse_log(line);
    ASSERT_EQ(log.size(), 1U) << line;
    EXPECT_EQ(log[0].kind, row.kind) << line;
    EXPECT_NE(row.kind, EventKind::xid) << "unknown event for " << line;
  }
}

TEST(KernelMessages, ARepeatIsCountedAndTakesTheLatestPlace) {
  const KernelLog log = parse_log(
      "4,1,5000000,-;NVRM: Xid (PCI:0000:3b:00): 48, first\n[ 6.0] NVRM: loading NVIDIA UNIX\n"
      "4,3,7000000,-;NVRM: Xid (PCI:0000:3b:00): 48, second");
  ASSERT_EQ(log.size(), 2U);
  EXPECT_EQ(log[0].since_boot, 6);
  EXPECT_EQ(log[1].since_boot, 7);
  EXPECT_EQ(log[1].count, 2);
}

TEST(KernelMessages, AUsersTextInTheKernelsMessageIsNoEvent) {
  const std::string xid = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus";
  for (const char* start :
       {"a[7]: segfault at 0 in ", "NVRM: a[7]: segfault at 0 in b\\x0a", "traps: a[7] in "})
    EXPECT_EQ(summary_of(fmt::format("6,812,5140900,-;{}{}", start, xid)), "") << start;
  EXPECT_EQ(summary_of("[  5.140900] [ T1896] " + xid), "xid 79 0000:3b:00.0");
}

TEST(KernelMessages, AnotherDevicesAddressIsNotTheGpus) {
  EXPECT_EQ(summary_of("nvidia-nvswitch: Probing device 0000:05:00.0\nNVRM: No firmware image found"),
            "gsp-failed");
}

}  // namespace
}  // namespace gpunode
