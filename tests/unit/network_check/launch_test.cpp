#include "network_check/launch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "network_check/nccl_log.h"

namespace gpunode {
namespace {

using testing::HasSubstr;

Result<Launch> launch_with(const LaunchWords& given, std::map<std::string, std::string> variables = {}) {
  return resolve_launch(
      given, [&](const char* name) { return variables[name]; }, "host");
}

TEST(NetworkLaunch, ASlurmStepGivesEverything) {
  const Launch launch = launch_with({}, {{"SLURM_STEP_NODELIST", "n[08-10]"},
                                         {"SLURM_PROCID", "2"},
                                         {"SLURMD_NODENAME", "n10.example"},
                                         {"SLURM_JOB_ID", "7"},
                                         {"SLURM_STEP_ID", "1"},
                                         {"JOB_COMPLETION_INDEX", "0"},
                                         {"SLURM_TOPOLOGY_ADDR", "spine.leaf2.n10.example"},
                                         {"SLURM_TOPOLOGY_ADDR_PATTERN", "switch.switch.node"}})
                            .value();
  EXPECT_EQ(std::tie(launch.rank, launch.size, launch.host, launch.node, launch.leaf, launch.token),
            std::tuple(2U, 3U, "n08", "n10.example", "leaf2", "slurm-7.1"));
}

TEST(NetworkLaunch, AnIndexedJobGivesTheRank) {
  const Launch launch =
      launch_with({.size = "4", .coordinator = "[::1]:99", .token = "t\n"}, {{"JOB_COMPLETION_INDEX", "3"}})
          .value();
  EXPECT_EQ(std::tie(launch.rank, launch.host, launch.port, launch.node, launch.token),
            std::tuple(3U, "::1", 99, "host", "t"));
}

TEST(NetworkLaunch, WhatIsMissingOrWrongIsNamed) {
  const std::vector<std::pair<LaunchWords, const char*>> cases = {
      {{}, "srun"},
      {{"2", "2"}, "--rank"},
      {{"0", "4097"}, "--size"},
      {{"0", "2"}, "--coordinator"},
      {{"0", "2", "a"}, "token"},
      {{"0", "2", "a:70000", "", "", "t"}, "HOST:PORT"},
      {{"0", "2", "a", "a,b", "", "t"}, "--node"},
      {{"0", "2", "a", "", "", "a\nb"}, "one line"}};
  // As in a batch script.
  for (const auto& [given, word] : cases)
    EXPECT_THAT(launch_with(given, {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}).error().message,
                HasSubstr(word));
}

TEST(NcclLog, TellsWhatWasReallyUsed) {
  const std::vector<std::tuple<const char*, const char*, bool>> cases = {
      {"h:1:1 [0] NCCL INFO NET/Socket : Using [0]eth0\nh:1:1 [0] NCCL INFO Using network IBext_v8",
       "IBext_v8", false},
      {"NCCL INFO Using network IB\nNCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA(PCI)",
       "IB/GDRDMA", false},
      {"NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/AWS Libfabric/3(1)", "AWS Libfabric", false},
      {"NCCL INFO NET/IB : No device found.\nNCCL INFO Using network Socket", "Socket", true},
      {"NCCL INFO NET/OFI Selected Provider is tcp (found 1 nics)\nNCCL INFO Using network Libfabric",
       "Libfabric/tcp", true}};
  for (const auto& [text, transport, is_tcp] : cases) {
    NcclLog log;
    for (const std::string_view line : lines(text)) log.read_line(line);
    EXPECT_EQ(log.transport, transport);
    EXPECT_EQ(log.shows_tcp(), is_tcp) << text;
  }
}

}  // namespace
}  // namespace gpunode
