#include "runtimes/services.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"

namespace gpunode {
namespace {

constexpr size_t kLongestName = 15;

constexpr std::array<std::string_view, 5> kKubelets = {"kubelet", "kubelite", "k3s-server", "k3s-agent",
                                                       "k3s"};
constexpr std::array<std::string_view, 3> kDevicePlugins = {kAgentProcess, "nvidia-device-plugin",
                                                            "nvidia-gpu-device-plugin"};
constexpr std::array<std::string_view, 15> kOthers = {kNvidiaDraProcess,
                                                      "containerd",
                                                      "dockerd",
                                                      "crio",
                                                      "conmon",
                                                      "com.docker.backend",
                                                      "slurmd",
                                                      "slurmstepd",
                                                      "nv-fabricmanager",
                                                      "nvlsm",
                                                      "dcgm-exporter",
                                                      "nv-hostengine",
                                                      "nvidia-persistenced",
                                                      "nvidia-cuda-mps-control",
                                                      "nvidia-driver"};

bool same_name(std::string_view seen, std::string_view name) {
  return seen.substr(0, kLongestName) == name.substr(0, kLongestName);
}

template <class Names>
bool is_among(std::string_view seen, const Names& names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return same_name(seen, name); });
}

template <class Names>
const Process* find_any(const Services& services, const Names& names) {
  const auto found =
      std::ranges::find_if(services, [&](const Process& process) { return is_among(process.name, names); });
  return found != services.end() ? &*found : nullptr;
}

}  // namespace

Result<Services> find_services(const Host& host) {
  const Result<std::vector<int>> pids = list_pids(host);
  if (!pids) return fail(pids.error().message, EIO);
  if (host.value("/proc/1/comm").empty()) return fail("/proc/1: other users' processes are hidden", EACCES);
  Strings names(pids->size());
  in_parallel(pids->size(), [&](size_t first, size_t last) {
    for (size_t at = first; at < last; ++at) names[at] = host.value(proc_path((*pids)[at], "comm"));
  });
  Services services;
  for (size_t at = 0; at < names.size(); ++at) {
    const std::string& name = names[at];
    if (!is_among(name, kOthers) && !is_among(name, kKubelets) && !is_among(name, kDevicePlugins)) continue;
    if (Result<Process> process = read_process(host, (*pids)[at])) services.push_back(std::move(*process));
  }
  return services;
}

bool is_named(const Process& process, std::string_view name) { return same_name(process.name, name); }

const Process* find_service(const Services& services, std::string_view name) {
  return find_any(services, std::array{name});
}
bool is_device_plugin(const Process& process) { return is_among(process.name, kDevicePlugins); }
const Process* find_device_plugin(const Services& services) { return find_any(services, kDevicePlugins); }
const Process* find_kubelet(const Services& services) { return find_any(services, kKubelets); }

}  // namespace gpunode
