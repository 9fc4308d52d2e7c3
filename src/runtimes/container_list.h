#pragma once

#include <vector>

#include "base/fact.h"
#include "host/system.h"
#include "runtimes/container.h"
#include "runtimes/engine.h"
#include "runtimes/kubelet.h"

namespace gpunode {

struct ContainerSources {
  const Host* host = nullptr;
  const System* system = nullptr;
  const Services* services = nullptr;
  const std::vector<Engine>* engines = nullptr;
  const Checkpoint* checkpoint = nullptr;
  // Containers that exited normally, or failed long ago, are wanted only when the user names one.
  bool include_ended = false;
  std::string named_pod;  // "name" or "namespace/name"
};

// Every container and sandbox of every engine, with what the kubelet allocated to it. Containers of pods
// that crash-loop or never started are among them, without a PID.
std::vector<Container> list_containers(const ContainerSources& sources, Gaps& gaps);

// How long a container that failed, and is not restarted, is still reported.
constexpr int64_t kRecentSeconds = int64_t{2} * 3600;

}  // namespace gpunode
