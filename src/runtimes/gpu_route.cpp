#include "runtimes/gpu_route.h"

#include <algorithm>

#include "base/version.h"

namespace gpunode {

const Engine* kubelets_engine(const std::vector<Engine>& engines) {
  const auto found = std::ranges::find_if(
      engines, [](const Engine& engine) { return engine.serves_kubernetes && engine.pid; });
  return found != engines.end() ? &*found : nullptr;
}

const Engine* likely_engine_for_pods(const std::vector<Engine>& engines) {
  for (const EngineKind kind : {EngineKind::crio, EngineKind::containerd, EngineKind::docker}) {
    const auto found =
        std::ranges::find_if(engines, [&](const Engine& one) { return one.kind == kind && one.pid; });
    if (found != engines.end()) return &*found;
  }
  return nullptr;
}

bool acts_on_cdi(const Engine& engine) {
  // containerd 1.6 accepts enable_cdi, and ignores it.
  const bool ignores_it = engine.kind == EngineKind::containerd && contains(engine.version, ".") &&
                          Version(engine.version) < Version("1.7");
  // cri-dockerd does not pass CDI devices on to Docker.
  const bool never_gets_it = engine.kind == EngineKind::docker && engine.serves_kubernetes;
  return engine.config.cdi == true && !ignores_it && !never_gets_it;
}

bool has_working_handler(const Engine& engine) {
  const Handler* handler = engine.config.nvidia_handler();
  return handler != nullptr && !handler->binary_missing;
}

bool awaits_restart(const Host& host, const Engine& engine) {
  return engine.pid && to_integer(cut(host.value(kRestartNeededFile), "\n").first) == *engine.pid;
}

}  // namespace gpunode
