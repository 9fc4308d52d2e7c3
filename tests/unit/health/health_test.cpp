#include "health/health.h"

#include <gtest/gtest.h>

#include <random>

#include "diagnose/findings.h"
#include "support/snapshots.h"

namespace gpunode {
namespace {

using namespace std::chrono_literals;

// Takes findings as "id subject", where the subject is a GPU's number, other text or nothing.
Health assess_raised(const Snapshot& node, const Strings& raised, Seconds least_silence = {}) {
  Findings findings;
  for (const std::string& one : raised) {
    const auto [id, subject] = cut(one, " ");
    const std::optional<uint64_t> gpu = to_unsigned(subject);
    findings.raise(id, gpu ? gpu_address(static_cast<unsigned>(*gpu)) : std::string(subject), "summary");
  }
  Report report{.unranked = findings.finish(node.policy)};
  report.findings = rank(report.unranked);
  Health health = assess(node, report, least_silence);
  for (const Fault& fault : health.faults) EXPECT_EQ(finding_of(fault, report).severity, Severity::error);
  return health;
}

// "unfit: gpu-xid-fault/reset fit"
std::string summary_of(const Health& health) {
  std::string text = fmt::format("{}:", health.node);
  for (const GpuHealth& gpu : health.gpus)
    text += gpu.state == Fitness::unfit ? fmt::format(" {}/{}", gpu.cause, gpu.cure)
                                        : fmt::format(" {}", gpu.state);
  return text;
}

Snapshot node_without_cuda() {
  Snapshot node = working_node(2);
  node.driver.cuda_status = DriverState::kCudaNotReady;
  return node;
}

TEST(Health, JudgesEachKindOfFinding) {
  const std::vector<std::pair<Strings, std::string>> cases = {
      {{}, "fit: fit fit"},
      {{"gpu-xid-fault 0"}, "unfit: gpu-xid-fault/reset fit"},
      {{"gpu-power-brake 0"}, "fit: fit fit"},
      {{"gpu-arch-not-in-binary ml/a"}, "fit: fit fit"},
      {{"runtime-not-configured containerd"}, "unfit: fit fit"},
      {{"gpu-fell-off-bus 7"}, "unfit: fit fit"},
      {{"gpu-xid-fault 0", "gpu-fell-off-bus 0"}, "unfit: gpu-fell-off-bus/reboot fit"},
      {{"gpu-xid-fault 0", "nvlink-down 0"}, "unfit: gpu-xid-fault/reset fit"},
      {{"gpu-xid-fault"}, "unfit: gpu-xid-fault/reset gpu-xid-fault/reset"},
      {{"device-nodes-missing /dev/nvidia-modeset"}, "unfit: fit fit"},
  };
  for (const auto& [raised, wanted] : cases)
    EXPECT_EQ(summary_of(assess_raised(working_node(2), raised)), wanted) << join(raised);
}

TEST(Health, ANodesFaultCountsThoughRankingFoldsItIntoOneGpus) {
  EXPECT_EQ(
      summary_of(assess_raised(node_without_cuda(), {"gpu-init-failed 1", "fabric-manager-not-running"})),
      "unfit: gpu-init-failed/person gpu-init-failed/person");
}

TEST(Health, TheDriversRequestForARebootOutranksTheCureOfItsCause) {
  Snapshot node = working_node(1);
  node.kernel_log = KernelLog{
      xid_at(50, 0, 48),
      xid_at(51, 0, 154, "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)")};
  const GpuHealth gpu = assess(node, diagnose(node)).gpus.at(0);
  EXPECT_EQ(gpu.cause, "gpu-memory-ecc-fault");
  EXPECT_EQ(gpu.cure, Cure::reboot);
}

TEST(Health, ASecondFaultNeverMakesAGpuFit) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): repeatable
  const auto any_finding = [&] {
    const Strings subjects = {"", " 0", " 1"};
    return catalog().at(random() % catalog().size()).id + subjects.at(random() % subjects.size());
  };
  const Snapshot node = node_without_cuda();
  for (int round = 0; round < 300; ++round) {
    Strings raised = {any_finding(), any_finding()};
    const Health before = assess_raised(node, raised);
    raised.push_back(any_finding());
    const Health after = assess_raised(node, raised);
    EXPECT_TRUE(before.node != Fitness::unfit || after.node == Fitness::unfit) << join(raised);
    for (size_t gpu = 0; gpu < before.gpus.size(); ++gpu)
      EXPECT_TRUE(before.gpus[gpu].is_usable() || !after.gpus[gpu].is_usable()) << join(raised);
  }
}

TEST(Health, ThePolicyDecidesWhatCounts) {
  Snapshot node = working_node(2);
  node.policy.findings = {{"gpu-power-brake", Treatment::unfit},
                          {"gpu-xid-fault", Treatment::warn},
                          {"known-bad-combination", Treatment::unfit},
                          {"imex-unavailable", Treatment::unfit}};
  EXPECT_EQ(summary_of(assess_raised(node, {"gpu-power-brake 0", "gpu-xid-fault 1"})),
            "unfit: gpu-power-brake/person fit");
  EXPECT_FALSE(assess_raised(node, {"known-bad-combination"}).gpus.at(1).is_usable());
  EXPECT_EQ(summary_of(assess_raised(node, {"imex-unavailable"})), "unfit: fit fit");
  // What the milder finding would have explained now stands by itself.
  EXPECT_EQ(assess_raised(node, {"gpu-xid-fault 1", "nvlink-down 1"}).gpus.at(1).cause, "nvlink-down");
}

TEST(Health, WhatWasNotSeenIsUnknownAndStillUsable) {
  Snapshot no_log = working_node(2);
  no_log.kernel_log = Fact<KernelLog>::unreadable("denied");
  Snapshot bad_policy = working_node(2);
  bad_policy.policy.error = "line 1";
  Snapshot lost_worker = working_node(2);
  lost_worker.lost_workers = {{.area = "system", .reason = "late"}};
  for (const Snapshot* node : {&no_log, &bad_policy, &lost_worker}) {
    const Health health = assess_raised(*node, {});
    EXPECT_EQ(summary_of(health), "unknown: unknown unknown");
    EXPECT_TRUE(health.gpus.at(0).is_usable());
    EXPECT_EQ(health.unknown_reason, node == &lost_worker ? "system was not checked: late" : "");
    EXPECT_EQ(summary_of(assess_raised(*node, {"gpu-xid-fault 0"})), "unfit: gpu-xid-fault/reset unknown");
  }
}

TEST(Health, SilenceIsAFaultOnlyOnceItHasLasted) {
  Snapshot node = working_node(2);
  node.driver.gpus.at(0).fault =
      DriverFault{.kind = FaultKind::hung, .call = "nvmlDeviceGetName", .silent_seconds = 40};
  EXPECT_EQ(summary_of(assess_raised(node, {"driver-hung 0"}, 60s)), "unknown: unknown fit");
  EXPECT_EQ(summary_of(assess_raised(node, {"driver-hung 0"}, 40s)), "unfit: driver-hung/reboot fit");
  EXPECT_EQ(assess_raised(node, {"driver-hung 0", "gpu-xid-fault 0"}, 60s).gpus.at(0).cause, "gpu-xid-fault");
}

TEST(Health, AGpuThatIsAGuestsDoesNotCount) {
  Snapshot node = node_without_cuda();
  node.pci.if_known()->gpus.push_back({.address = gpu_address(2), .driver = "vfio-pci"});
  EXPECT_EQ(summary_of(assess_raised(node, {})), "fit: fit fit unknown");
  EXPECT_EQ(assess_raised(node, {"cuda-init-failed"}).faults.at(0).gpus,
            (Strings{gpu_address(0), gpu_address(1)}));
}

TEST(Health, AWarningCanNeedTheDevicesClosed) {
  EXPECT_TRUE(assess_raised(working_node(1), {"gpu-reset-pending 0"}).needs_devices_closed);
  EXPECT_FALSE(assess_raised(working_node(1), {"gpu-power-brake 0"}).needs_devices_closed);
}

}  // namespace
}  // namespace gpunode
