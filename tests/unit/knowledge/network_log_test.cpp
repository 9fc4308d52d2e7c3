#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

#include "base/format.h"
#include "knowledge/explain.h"

namespace gpunode {
namespace {

std::string warning_on(int node, std::string_view text) {
  return fmt::format("{0}: n{0}:8:9 [0] net.cc:1 NCCL WARN {1}\n", node, text);
}

std::string retries_on(int node, int peer) {
  return warning_on(
      node, fmt::format("NET/IB: Got completion from peer 10.0.0.{}<4000> with status=12 opcode=0 hca mlx5_2",
                        peer));
}

std::string addresses_of(int nodes) {
  std::string log;
  for (int node = 0; node < nodes; ++node)
    log += fmt::format("{0}: n{0}:8:9 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.{0}<0>\n", node);
  return log;
}

constexpr const char* kWatchdog = "7: [rank7]: Watchdog caught collective operation timeout\n";

TEST(NetworkLog, ALineNamesItsHostAdapterAndPeer) {
  const std::vector<std::tuple<std::string, std::string, std::string, std::string>> cases = {
      {"n1:8:9 [0] a.cc:1 NCCL WARN NET/IB : rail3:1 Got async event", "n1", "rail3", ""},
      {"completion from peer fe80::1%ib0<40> with status=12 hca ibp26s0", "", "ibp26s0", "fe80::1%ib0"},
      {"[17.5] [n2:81 :0] log.c:7 Transport retry count exceeded on mlx5_bond_0:1/RoCE", "n2", "mlx5_bond_0",
       ""},
      {"n3: [ 12.5] mlx5_core 0000:1a:00.1: x", "n3", "0000:1a:00.1", ""},
      {"[n4][[46,1],0][tcp.c:8:f] connect() to 10.0.0.9 failed", "n4", "", "10.0.0.9"},
      {"Connection closed by peer [10.0.0.3]:4000", "", "", "10.0.0.3"},
      {"NCCL INFO Bootstrap : Using ib0:10.0.0.1<0> from libmlx5.so", "", "", ""},
  };
  for (const auto& [line, host, adapter, peer] : cases) {
    const LogOrigin origin = read_origin(line);
    EXPECT_EQ(std::tie(origin.host, origin.adapter, origin.peer), std::tie(host, adapter, peer)) << line;
  }
}

TEST(NetworkLog, APortErrorIsTheCauseOfWhatOtherHostsLoggedBeforeIt) {
  const Explanation explanation = explain_text(
      retries_on(1, 3) + kWatchdog +
      warning_on(3, "NET/IB : mlx5_4:1 Got non-fatal async event: port error(10)") + retries_on(3, 1));
  ASSERT_EQ(explanation.causes.size(), 2);
  EXPECT_EQ(explanation.causes[0].entry->id, "rdma-port-down");
  EXPECT_EQ(explanation.job.first.host, "n3");
  EXPECT_EQ(explanation.job.first.adapter, "mlx5_4");
  EXPECT_THAT(explanation.job.victims, testing::ElementsAre(1, 7));
}

TEST(NetworkLog, RetriesThatRanOutPointToThePeerAndNotToTheProgram) {
  const Explanation explanation =
      explain_text(addresses_of(4) + kWatchdog + retries_on(0, 2) + retries_on(2, 0) + retries_on(1, 2));
  EXPECT_EQ(explanation.causes.at(0).entry->id, "rdma-peer-unreachable");
  EXPECT_EQ(explanation.causes[0].origin.peer, "n2");
  EXPECT_EQ(explanation.job.peer, "n2");
  for (const Cause& cause : explanation.causes) EXPECT_NE(cause.entry->id, "application-fault");
}

TEST(NetworkLog, AChainOfLostPeersEndsAtTheOneThatLostNobody) {
  EXPECT_EQ(explain_text(addresses_of(4) + retries_on(0, 1) + retries_on(2, 1) + retries_on(1, 3)).job.peer,
            "n3");
  EXPECT_EQ(explain_text(addresses_of(2) + retries_on(0, 1) + retries_on(1, 0)).job.peer, "");
}

TEST(NetworkLog, APeerThatCrashedIsNoFaultOfTheNetwork) {
  const Explanation explanation = explain_text(retries_on(0, 2) + "2: [rank2]: CUDA out of memory\n");
  for (const Cause& cause : explanation.causes) EXPECT_NE(cause.entry->layer, Layer::network);
  EXPECT_EQ(explanation.job.first.rank, 2);
  EXPECT_EQ(explanation.job.peer, "");
}

TEST(NetworkLog, ALinkLocalGidAloneDoesNotOutweighASilentPeer) {
  const std::string log =
      warning_on(0, "NET/IB : Got completion from peer n1<40> with status=12 opcode=0 localGid fe80::1");
  EXPECT_EQ(explain_text(log).causes.at(0).entry->id, "rdma-peer-unreachable");
  EXPECT_EQ(explain_text("NCCL_IB_GID_INDEX=0\n" + log).causes.at(0).entry->id, "roce-gid-unusable");
}

std::string port_event(int node, std::string_view adapter, std::string_view event) {
  return warning_on(node, fmt::format("NET/IB : {}:1 Got async event : port {}", adapter, event));
}

TEST(NetworkLog, APortThatCameBackExplainsTimeoutsAndNoRanksOwnFault) {
  const std::string bounce = port_event(0, "mlx5_9", "error") + port_event(0, "mlx5_9", "active");
  EXPECT_THAT(explain_text(bounce).causes, testing::IsEmpty());
  const Explanation crash = explain_text(bounce + "9: [rank9]: CUDA out of memory\n");
  for (const Cause& cause : crash.causes) EXPECT_NE(cause.entry->layer, Layer::network);
  EXPECT_EQ(crash.job.first.rank, 9);
  const Cause flap = explain_text(retries_on(1, 0) + bounce + kWatchdog).causes.at(0);
  EXPECT_EQ(flap.entry->id, "rdma-link-flapping");
  EXPECT_EQ(flap.origin.adapter, "mlx5_9");
}

TEST(NetworkLog, OnlyALaterMessageOfTheSameHostAndAdapterWithdrawsALoss) {
  const std::string lost = port_event(1, "mlx5_0", "error");
  const std::string back = port_event(1, "mlx5_0", "active");
  const std::string bounced = lost + back;
  const std::string other = port_event(2, "mlx5_0", "error") + port_event(2, "mlx5_0", "active");
  for (const std::string& log :
       {other + lost, lost + other, lost + port_event(1, "mlx5_1", "active"), bounced + lost}) {
    const Cause cause = explain_text(log).causes.at(0);
    EXPECT_EQ(cause.entry->id, "rdma-port-down") << log;
    EXPECT_EQ(cause.origin.host, "n1") << log;
  }
  EXPECT_THAT(explain_text(lost + std::string(300000, '\n') + back).causes, testing::IsEmpty());
}

TEST(NetworkLog, TheKernelsLinksCountOnceTheyStayDownOrKeepBouncing) {
  const std::string down = "[9000.1] mlx5_core 0000:18:00.0 ens1: Link down\n";
  const std::string bounce = down + "[9002.1] mlx5_core 0000:18:00.0 ens1: Link up\n";
  const std::string boot = "[ 9.3] mlx5_core 0000:18:00.1: Port module event: module 1, Cable unplugged\n";
  EXPECT_THAT(explain_text(boot + bounce).causes, testing::IsEmpty());
  EXPECT_EQ(explain_text(boot + down).causes.at(0).origin.adapter, "0000:18:00.0");
  EXPECT_EQ(explain_text(bounce + bounce + bounce).causes.at(0).entry->id, "rdma-link-flapping");
}

TEST(NetworkLog, WhatHealthyJobsPrintGivesNoCause) {
  for (const char* line : {
           "NCCL INFO NET/Plugin : No plugin found (libnccl-net.so), using internal implementation",
           "NCCL INFO Failed to open libibverbs.so[.1]\nNCCL INFO NET/IB : No device found.",
           "NCCL INFO Failed to initialize NET plugin IB\nNCCL INFO Using network Socket",
           "NCCL INFO socketPollConnect: connect to n1<40> returned Connection refused, retrying (1/34)",
           "NCCL WARN NET/IB : mlx5_0:1 Got non-fatal async event: client reregistration(17)",
           "NCCL WARN NET/IB : mlx5_0:1 Got async event : port active",
           "libibverbs: Warning: couldn't load driver 'libvmw_pvrdma-rdmav34.so'",
           "mlx5_core 0000:1a:00.0: Port module event: module 0, Cable plugged",
       }) {
    EXPECT_THAT(explain_text(line).causes, testing::IsEmpty()) << line;
  }
  EXPECT_FALSE(explain_text("NCCL INFO TUNER/Plugin: Failed to find a symbol").reporter);
}

}  // namespace
}  // namespace gpunode
