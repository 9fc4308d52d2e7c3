#include "runtimes/cdi_schema.h"

#include <gtest/gtest.h>

namespace gpunode {
namespace {

constexpr std::string_view kPlainSpec =
    "{cdiVersion: 0.3.0, kind: nvidia.com/gpu, devices: [{name: all, containerEdits: {env: [A=1]}}]}";

std::string error_after(std::string_view old_part, std::string_view new_part) {
  const Result<Tree> document = parse_cdi_spec(replace_all(kPlainSpec, old_part, new_part), "a.yaml");
  return document ? judge_cdi_spec(*document).error : "no YAML: " + document.error().message;
}

TEST(CdiSchema, RefusesWhatEnginesDrop) {
  struct Change {
    const char *old_part, *new_part, *says;
  };
  for (const Change& change : std::initializer_list<Change>{
           {"0.3.0", "0.9.0", "no cdiVersion 0.9.0"},
           {"0.3.0", "2.0.0", "no cdiVersion 2.0.0"},
           {"/gpu", "/g-", "vendor/class"},
           {"/gpu", "/gpu.x", "needs cdiVersion 0.6.0"},
           {"all", "0", "needs cdiVersion 0.5.0"},
           {"all", "a b", "a name that CDI does not allow"},
           {"env: [A=1]", "env: []", "has no edits"},
           {"A=1", "A", "NAME=value"},
           {"env: [A=1]", "env: [A=1], env: [B=1]", "env twice"},
           {"env: [A=1]", "deviceNode: [{path: /a}]", "unknown key devicenode"},
           {"env: [A=1]", "deviceNodes: [{path: /a, type: x}]", "type"},
           {"env: [A=1]", "deviceNodes: [{path: /a, permissions: rxw}]", "permissions"},
           {"env: [A=1]", "mounts: [{hostPath: /a}]", "no containerPath"},
           {"env: [A=1]", "mounts: [{hostPath: /a, containerPath: /a, type: bind}]", "0.4.0"},
           {"env: [A=1]", "hooks: [{hookName: preStart, path: /a}]", "no hook named"}}) {
    const std::string error = error_after(change.old_part, change.new_part);
    EXPECT_TRUE(contains(error, change.says)) << change.new_part << ": " << error;
  }
}

TEST(CdiSchema, TakesWhatEnginesTake) {
  EXPECT_EQ(error_after("0.3.0", "v0.3.0"), "");
  EXPECT_EQ(error_after("kind:", "annotations: {}, kind:"), "");
  EXPECT_EQ(error_after("env:", "additionalGids: [], deviceNodes: [{path: /a, hostPath: ''}], env:"), "");
  EXPECT_EQ(error_after("env:", "Mounts: [{hostpath: /a, CONTAINERPATH: /a}], env:"), "");
  EXPECT_EQ(error_after("0.3.0", "1.9.0, fieldOfThatVersion: 1"), "");
}

}  // namespace
}  // namespace gpunode
