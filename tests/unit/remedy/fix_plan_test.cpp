#include "remedy/fix_plan.h"

#include <gtest/gtest.h>

#include "base/format.h"
#include "diagnose/findings.h"

namespace gpunode {
namespace {

Strings describe_plan(const FixPlan& plan) {
  Strings rows;
  for (const FixTask& task : plan.tasks)
    rows.push_back(fmt::format("{} for {}", kind_of(task.action), join(task.findings())));
  for (const LeftStep& left : plan.left)
    rows.push_back(fmt::format("{}: {}", left.advice.step.text, left.reason));
  return rows;
}

TEST(FixPlan, OrdersTheActionsAndMakesEachOnce) {
  const FixStep spec = step_for("spec", action::WriteCdiSpec{.path = "/a"});
  const std::vector<Finding> findings = {
      {.id = "x",
       .fix = {spec, step_for("uvm", action::CreateDeviceNodes{.nodes = action::DeviceNodeSet::uvm})}},
      {.id = "y", .fix = {step_for("other", action::WriteCdiSpec{.path = "/b"}), spec}},
      {.id = "z", .fix = {step_for("all", action::CreateDeviceNodes{})}}};
  EXPECT_EQ(describe_plan(plan_fixes(findings, false)),
            Strings({"create-device-nodes for x, z", "write-cdi-spec for x, y", "write-cdi-spec for y"}));
}

TEST(FixPlan, SaysWhyEachOtherStepIsLeft) {
  FixStep doubtful = step_for("doubtful", action::WriteCdiSpec{.path = "/a"});
  doubtful.needs_decision = true;
  const Finding finding{.id = "x",
                        .fix = {{.text = "untyped", .command = "sudo gpunode drop-in install"},
                                step_for("reboot", action::Reboot{}),
                                step_for("blank", action::ConfigureRuntime{}),
                                doubtful}};
  EXPECT_EQ(describe_plan(plan_fixes({finding}, false)),
            Strings({"untyped: manual", "reboot: disruptive", "blank: needs-decision",
                     "doubtful: needs-decision"}));
}

TEST(FixPlan, MakesNothingInsideAContainer) {
  const Finding finding{.id = "x", .fix = {step_for("links", action::CreateLinks{})}};
  EXPECT_EQ(describe_plan(plan_fixes({finding}, true)), Strings({"links: in-container"}));
}

TEST(Cure, AResetOrRebootFollowsTheRulesOwnSteps) {
  const auto xid = [] { return Draft("gpu-xid-fault", "a", "summary"); };
  EXPECT_EQ(xid().finish().effect.cure, Cure::reset);
  EXPECT_EQ(xid().fix("Reboot.", action::Reboot{}).finish().effect.cure, Cure::reboot);
  EXPECT_EQ(xid().fix("Replace it.").finish().effect.cure, Cure::person);
  EXPECT_EQ(xid().cured_by(Cure::person).finish().effect.cure, Cure::person);
}

}  // namespace
}  // namespace gpunode
