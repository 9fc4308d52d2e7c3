#include "health/remembering.h"

#include <gtest/gtest.h>

#include "snapshot/fault_memory.h"
#include "support/scratch_root.h"
#include "support/snapshots.h"

namespace gpunode {
namespace {

constexpr std::string_view kBootIdPath = "/proc/sys/kernel/random/boot_id";

class FaultMemoryTest : public testing::Test {
 protected:
  void SetUp() override {
    root_.write(kBootIdPath, "one\n");
    root_.write("/sys/module/nvidia/version", "550");
  }

  [[nodiscard]] const ScratchRoot& root() const { return root_; }

  // One consumer's scan of a node whose log holds these events. Gives the first GPU's cause.
  [[nodiscard]] std::string scan(KernelLog log) const {
    Snapshot node = working_node(2);
    node.kernel_log = std::move(log);
    node.remembered_faults = recall_faults(Host::open(root_.real()).value()).events;
    const Health health = assess(node, diagnose(node));
    EXPECT_TRUE(remember_faults(Host::open(root_.real()).value(), events_to_remember(node, health)));
    const std::string& cause = health.gpus.at(0).cause;
    return cause == "gpu-memory-ecc-fault" ? "faulty" : "";
  }

 private:
  ScratchRoot root_;
};

TEST_F(FaultMemoryTest, AFaultOutlastsTheLogAndAStepOfTheClockButNoReboot) {
  EXPECT_EQ(scan({xid_at(50, 0, 48)}), "faulty");
  root().write("/proc/stat", "btime 1800000000\n");
  EXPECT_EQ(scan({}), "faulty");
  root().write(kBootIdPath, "two\n");
  EXPECT_EQ(scan({}), "");
}

TEST_F(FaultMemoryTest, WhatEndedAFaultIsRememberedToo) {
  const KernelEvent reload{.kind = EventKind::driver_loaded, .line = 60, .since_boot = 60};
  const KernelEvent recovery =
      xid_at(60, 0, 154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)");
  for (const KernelEvent& ending : {reload, recovery}) {
    root().write(std::string(kFaultMemoryPath), "");
    EXPECT_EQ(scan({xid_at(50, 0, 48)}), "faulty");
    EXPECT_EQ(scan({ending}), "");
    EXPECT_EQ(scan({}), "");
    EXPECT_EQ(scan({xid_at(70, 0, 48)}), "faulty");
    EXPECT_EQ(scan({}), "faulty");
  }
}

TEST_F(FaultMemoryTest, AReloadThatNoLogShowsEndsIt) {
  EXPECT_EQ(scan({xid_at(50, 0, 48)}), "faulty");
  std::filesystem::rename(root().real("/sys/module/nvidia"), root().real("/sys/module/unloaded"));
  root().write("/sys/module/nvidia/version", "550");
  EXPECT_EQ(scan({}), "");
}

TEST_F(FaultMemoryTest, NothingIsWrittenForAProgramsFaultOrAForgeableLine) {
  KernelEvent from_syslog = xid_at(50, 0, 48);
  from_syslog.unverified = true;
  EXPECT_EQ(scan({xid_at(40, 0, 31), from_syslog}), "");
  EXPECT_FALSE(std::filesystem::exists(root().real(kFaultMemoryPath)));
}

TEST_F(FaultMemoryTest, ADamagedFileIsReplaced) {
  root().write(kFaultMemoryPath, "{\"events\": [");
  EXPECT_EQ(scan({xid_at(50, 0, 48)}), "faulty");
  EXPECT_EQ(scan({}), "faulty");
}

}  // namespace
}  // namespace gpunode
