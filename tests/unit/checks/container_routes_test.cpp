#include <gtest/gtest.h>

#include "base/format.h"
#include "checks/container/routes.h"

namespace gpunode {
namespace {

Snapshot node_with(Engine engine) {
  engine.pid = 1;
  Snapshot node;
  node.engines = std::vector{std::move(engine)};
  node.cdi_specs = std::vector{CdiSpec{.kind = "nvidia.com/gpu", .devices = {"0", "all"}}};
  node.driver.gpus = {{.uuid = "GPU-a"}};
  return node;
}

// Each route's flags, or its status if it is not tried.
Strings routes_on(const Snapshot& node) {
  Strings texts;
  for (const RuntimeRoutes& runtime : find_container_routes(node, "")) {
    for (const ContainerRoute& route : runtime.routes) {
      texts.push_back(
          fmt::format("{} {}", route.name,
                      route.untried ? std::string(name_of(*route.untried)) : join(route.flags, " ")));
    }
  }
  return texts;
}

TEST(ContainerRoutes, DockerWithCdiIsNotBlamedForHavingNoHook) {
  Engine docker{.kind = EngineKind::docker, .version = "28.3.0", .config = {.cdi = true}};
  EXPECT_EQ(routes_on(node_with(docker)),
            (Strings{"docker-gpus skipped", "docker-cdi --device=nvidia.com/gpu=all"}));
  docker.version = "29.2.0";
  EXPECT_EQ(routes_on(node_with(docker)).front(), "docker-gpus --gpus=all");
}

TEST(ContainerRoutes, AKubeletsRuntimeThatCannotBeTriedIsUnknown) {
  Engine engine{.version = "1.7.24", .config = {.cdi = true}, .serves_kubernetes = true};
  EXPECT_EQ(routes_on(node_with(engine)), Strings{"containerd-cdi unknown"});
  engine.version = "2.0.0";
  EXPECT_EQ(routes_on(node_with(engine)), Strings{"containerd-cdi --device=nvidia.com/gpu=all"});
  engine.kind = EngineKind::crio;
  EXPECT_EQ(routes_on(node_with(engine)), Strings{"crio unknown"});
  EXPECT_EQ(routes_on(node_with({.version = "1.7.24"})), Strings{"containerd skipped"});
}

TEST(ContainerRoutes, MigInstancesAreNamedAndAnEmptyGpuIsLeftOut) {
  Snapshot node = node_with({.kind = EngineKind::docker});
  node.driver.gpus.push_back(
      {.uuid = "GPU-b", .mig_enabled = true, .mig_instances = std::vector{MigInstance{.uuid = "MIG-c"}}});
  node.driver.gpus.push_back({.uuid = "GPU-d", .mig_enabled = true});
  EXPECT_EQ(routes_on(node), Strings{R"(docker-gpus --gpus="device=GPU-a,MIG-c")"});
}

TEST(ContainerRoutes, AHandlerIsAskedInTheWayThatTheSiteAccepts) {
  Snapshot node = node_with({.config = {.handlers = {{.name = "nvidia", .binary = "/bin/gpunode-runtime"}}}});
  node.toolkit = Toolkit{.accepts_variable = false, .accepts_mounts = true};
  EXPECT_TRUE(contains(routes_on(node).front(), "src=/dev/null,dst=/var/run/nvidia-container-devices/all"));
  node.toolkit = Toolkit{.accepts_variable = false};
  EXPECT_EQ(routes_on(node), Strings{"containerd-handler skipped"});
}

}  // namespace
}  // namespace gpunode
