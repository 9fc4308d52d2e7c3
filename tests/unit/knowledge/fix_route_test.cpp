#include "knowledge/fix_route.h"

#include <gtest/gtest.h>

#include "knowledge/catalog.h"

namespace gpunode {
namespace {

TEST(FixRoute, EachKindOfCommandHasItsWay) {
  const RemoteCaller caller{.node = "n1", .kubectl_flags = {"--context=prod"}};
  const std::string exec = "kubectl gpunode exec node/n1 --context=prod -- ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"sudo gpunode repair --gpus <gpu>", "kubectl gpunode repair --gpus <gpu> node/n1 --context=prod"},
      {"gpunode cdi list", "kubectl gpunode cdi list node/n1 --context=prod"},
      {"gpunode explain xid 79", "kubectl gpunode explain xid 79"},
      {"sudo gpunode cdi generate --output=/etc/cdi/a.yaml",
       exec + "gpunode cdi generate --output=/etc/cdi/a.yaml"},
      {"sudo kill <pid>", exec + "kill <pid>"},
      {"nvidia-smi -q", exec + "nvidia-smi -q"},
      {"echo a=1 | sudo tee /etc/a && sudo sysctl --system",
       exec + "sh -c 'echo a=1 | tee /etc/a && sysctl --system'"},
      {"sudo apt-get install linux-headers-$(uname -r)",
       exec + "sh -c 'apt-get install linux-headers-$(uname -r)'"},
      {"kubectl describe node <node>", "kubectl --context=prod describe node n1"},
      {"export NCCL_IB_HCA=<ports>", "export NCCL_IB_HCA=<ports>"},
      {"pip install torch", "pip install torch"},
      {"", ""}};
  for (const auto& [command, routed] : cases) EXPECT_EQ(route_command(caller, {.command = command}), routed);
}

TEST(FixRoute, ADrainNamesTheNodeAndNotTheHost) {
  const FixStep drain = step_for("", action::Drain{action::Scheduler::kubernetes, "gpunode-x7k2p"});
  EXPECT_EQ(route_command({.node = "n1"}, drain), "kubectl drain n1 --ignore-daemonsets");
}

TEST(FixRoute, NoFixOfTheCatalogNeedsSudoOrGpunodeOnTheCallersMachine) {
  for (const CatalogEntry& entry : catalog()) {
    for (const FixStep& step : entry.fix) {
      const std::string routed = route_command({.node = "n1"}, step);
      EXPECT_FALSE(contains(routed, "sudo") || routed.starts_with("gpunode")) << routed;
    }
  }
}

}  // namespace
}  // namespace gpunode
