#include "remedy/executor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <tuple>

#include "remedy/fix.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

using std::chrono::hours;
using testing::HasSubstr;

// A node with a fake clock, a fake lock, and actions that only count how often they are applied.
struct ExecutorTest : testing::Test {
  ScratchRoot root;
  Host host = *Host::open(root.real());
  std::chrono::seconds time{hours(1000)};
  int applied = 0, locked = 0;
  Strings warnings;
  ExecutorSettings settings{.limits = {{.kind = ActionKind::reset},
                                       {.kind = ActionKind::reboot, .most = 2, .period = hours(24)},
                                       {.kind = ActionKind::restart_unit, .marker = kRestartedMarker}},
                            .warn = [this](const std::string& text) { warnings.push_back(text); },
                            .now = [this] { return Clock::time_point(time); },
                            .wall_time = [this] { return std::chrono::system_clock::time_point(time); },
                            .lock =
                                [this](const Host& node) {
                                  ++locked;
                                  return node.open_directory("/");
                                }};

  void boot(std::string_view id) const { root.write("/proc/sys/kernel/random/boot_id", id); }
  ChangeFinder change(const Result<void>& result = {}) {
    return [this, result](ChangeUse /*use*/) {
      return NodeChange{.apply = [this, result] {
        ++applied;
        return result;
      }};
    };
  }
  StepStatus run_alone(const Action& action) { return Executor(host, settings).run(action, change()).status; }
  [[nodiscard]] RepairRecords journal() const { return read_repair_journal(host).value(); }
};

TEST_F(ExecutorTest, ADryRunAndARunWithNothingToChangeWriteNothing) {
  const auto nothing = [](ChangeUse /*use*/) { return NodeChange(); };
  EXPECT_EQ(Executor(host, settings).run(action::CreateLinks{}, nothing).status, StepStatus::unchanged);
  settings.dry_run = true;
  EXPECT_EQ(run_alone(action::RestartUnit{.unit = "a"}), StepStatus::proposed);
  EXPECT_EQ(applied + locked, 0);
  EXPECT_TRUE(std::filesystem::is_empty(root.real()));
}

TEST_F(ExecutorTest, TheIntentIsOnDiskBeforeTheStepAndItsResultAfter) {
  boot("first");
  const auto step = [&](ChangeUse /*use*/) {
    return NodeChange{.apply = [&]() -> Result<void> {
      EXPECT_EQ(journal().at(0).result, JournalResult::started);
      return fail("no room", ENOSPC);
    }};
  };
  EXPECT_EQ(Executor(host, settings).run(action::WriteCdiSpec{.path = "/a"}, step, {"cdi-spec-stale"}).status,
            StepStatus::failed);
  ASSERT_EQ(journal().size(), 1U);
  const RepairRecord record = journal().front();
  EXPECT_EQ(record.with_fields([](const auto&... all) { return std::tuple(all...); }),
            std::make_tuple(time.count(), "first", "write-cdi-spec", "/a", Strings{"cdi-spec-stale"},
                            JournalResult::failed, "no room"));
}

TEST_F(ExecutorTest, WhatAnotherRunDidBeforeTheLockIsNotDoneAgain) {
  const auto done_meanwhile = [&](ChangeUse use) { return locked > 0 ? NodeChange() : change()(use); };
  EXPECT_EQ(Executor(host, settings).run(action::CreateLinks{}, done_meanwhile).status,
            StepStatus::unchanged);
  EXPECT_EQ(applied, 0);
  EXPECT_FALSE(host.exists(kRepairJournalPath));
}

TEST_F(ExecutorTest, NothingIsMadeWhileAnotherRunHoldsTheLock) {
  settings.lock = [](const Host& /*node*/) { return fail("held", EBUSY); };
  const StepOutcome outcome = Executor(host, settings).run(action::CreateLinks{}, change());
  EXPECT_EQ(outcome.status, StepStatus::stopped);
  EXPECT_EQ(outcome.error, "held");
  EXPECT_EQ(applied, 0);
}

TEST_F(ExecutorTest, AFailureLetsTheRunGoOnAndAnUnknownResultStopsIt) {
  Executor executor(host, settings);
  EXPECT_EQ(executor.run(action::CreateLinks{}, change(fail("no"))).status, StepStatus::failed);
  EXPECT_EQ(executor.run(action::CreateLinks{}, change(fail("silent", ETIMEDOUT))).status,
            StepStatus::unknown);
  EXPECT_EQ(executor.run(action::CreateLinks{}, change()).status, StepStatus::stopped);
  EXPECT_EQ(applied, 2);
  EXPECT_EQ(locked, 1);
  EXPECT_EQ(journal().back().result, JournalResult::unknown);
}

TEST_F(ExecutorTest, NoStepStartsAfterTheTimeLimit) {
  Executor executor(host, settings);
  time += std::chrono::seconds(599);
  EXPECT_EQ(executor.run(action::CreateLinks{}, change()).status, StepStatus::made);
  time += std::chrono::seconds(1);
  EXPECT_THAT(executor.run(action::CreateLinks{}, change()).error, HasSubstr("time limit of 600 s"));
  EXPECT_EQ(applied, 1);
}

TEST_F(ExecutorTest, ALimitForEachBootCountsEachTargetApart) {
  boot("first");
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::made);
  EXPECT_EQ(run_alone(action::ResetGpu{"b"}), StepStatus::made);
  time += hours(1000);
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::over_limit);
  boot("");
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::over_limit);
  boot("second");
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::made);
}

TEST_F(ExecutorTest, ALimitForAPeriodOutlastsBootsAndAClockThatIsSetBack) {
  for (const char* id : {"first", "second"}) {
    boot(id);
    EXPECT_EQ(run_alone(action::Reboot{}), StepStatus::made);
  }
  boot("third");
  time -= hours(100);
  EXPECT_EQ(run_alone(action::Reboot{}), StepStatus::over_limit);
  time += hours(123);
  EXPECT_EQ(run_alone(action::Reboot{}), StepStatus::over_limit);
  time += hours(1);
  EXPECT_EQ(run_alone(action::Reboot{}), StepStatus::made);
}

TEST_F(ExecutorTest, AStepThatNeverEndedCountsAgainstItsLimit) {
  const auto crash = [](ChangeUse /*use*/) {
    return NodeChange{.apply = []() -> Result<void> { throw std::runtime_error("killed"); }};
  };
  EXPECT_THROW(Executor(host, settings).run(action::ResetGpu{"a"}, crash), std::runtime_error);
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::over_limit);
}

TEST_F(ExecutorTest, WithoutAJournalOnlyTheActionsThatItLimitsAreRefused) {
  for (const auto& [path, text] :
       {std::pair("/var/lib/gpunode", "not a directory"), std::pair(kRepairJournalPath, "{"),
        std::pair(kRepairJournalPath, R"({"schema": "gpunode.repairs/2"})")}) {
    std::filesystem::remove_all(root.real("/var"));
    std::filesystem::remove_all(root.real("/run"));
    root.write(path, text);
    EXPECT_THAT(Executor(host, settings).run(action::Reboot{}, change()).error,
                HasSubstr("cannot be enforced: /var/lib/gpunode"));
    EXPECT_EQ(run_alone(action::CreateLinks{}), StepStatus::made);
    EXPECT_EQ(run_alone(action::RestartUnit{.unit = "a"}), StepStatus::made);
    EXPECT_EQ(run_alone(action::RestartUnit{.unit = "a"}), StepStatus::over_limit);
    EXPECT_EQ(host.value(path), text);
  }
  EXPECT_EQ(applied, 6);
  EXPECT_EQ(warnings.size(), 6U);
}

TEST_F(ExecutorTest, ALimitedActionNeedsItsMarkerOrARealLock) {
  root.write("/run/gpunode", "not a directory");
  settings.lock = [](const Host& /*node*/) { return UniqueFd(); };
  EXPECT_EQ(run_alone(action::RestartUnit{.unit = "a"}), StepStatus::over_limit);
  EXPECT_EQ(run_alone(action::Reboot{}), StepStatus::over_limit);
  EXPECT_EQ(applied, 0);
}

TEST_F(ExecutorTest, AFullJournalKeepsWhatALimitStillCounts) {
  RepairRecords records(kMostJournalEntries, {.action = "of-a-later-version"});
  records.front() = {.action = "reset", .target = "a"};
  ASSERT_TRUE(write_repair_journal(host, records));
  EXPECT_EQ(run_alone(action::CreateLinks{}), StepStatus::made);
  EXPECT_EQ(journal().size(), kMostJournalEntries);
  EXPECT_EQ(journal().back().action, "create-links");
  EXPECT_EQ(run_alone(action::ResetGpu{"a"}), StepStatus::over_limit);
}

TEST_F(ExecutorTest, OnlyProposedFixesAreMadeAndTheRestAreListed) {
  const Finding finding{
      .id = "x",
      .fix = {step_for("a", action::CreateDeviceNodes{}), step_for("b", action::CreateLinks{}),
              step_for("c", action::InstallDropIns{})}};
  const auto effects = [&](const Action& action, ChangeUse use) -> Result<NodeChange> {
    if (kind_of(action) == ActionKind::create_device_nodes) return fail("no module");
    return kind_of(action) == ActionKind::create_links ? NodeChange() : change()(use);
  };
  const FixResult proposal = propose_fixes(host, plan_fixes({finding}, false), effects);
  EXPECT_EQ(applied, 0);
  Executor executor(host, settings);
  const FixResult result = make_fixes(executor, proposal, effects);
  EXPECT_EQ(applied, 1);
  ASSERT_EQ(result.left.size(), 2U);
  EXPECT_EQ(result.left[0].detail, "no module");
  EXPECT_EQ(result.left[1].reason, LeftBecause::already_done);
}

}  // namespace
}  // namespace gpunode
