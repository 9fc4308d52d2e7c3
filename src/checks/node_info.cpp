#include "checks/node_info.h"

#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "base/environment.h"
#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "host/loader.h"
#include "host/pci.h"
#include "runtimes/owner.h"

namespace gpunode {
namespace {

// The loader's directories, then where NCCL's own build, the toolkits and pip put it.
Strings nccl_directories(const Host& host, const std::string& library_path) {
  Strings directories = owned(words(library_path, ":"));
  for (const std::string& directory : read_ld_so_conf(host).directories) directories.push_back(directory);
  directories.insert(directories.end(),
                     {fmt::format("/usr/lib/{}", multiarch_triplet()), "/usr/lib64", "/usr/lib",
                      "/usr/local/lib", "/usr/local/cuda/lib*", "/opt/nccl/build/lib", "/opt/nccl/lib",
                      "/opt/conda/lib", "/usr/local/lib*/python3*/*-packages/nvidia/nccl/lib",
                      "/opt/conda/lib/python3*/site-packages/nvidia/nccl/lib"});
  std::erase_if(directories, [](const std::string& directory) { return !directory.starts_with('/'); });
  return directories;
}

Fact<std::string> find_nccl(const Host& host, const std::string& library_path) {
  for (const std::string& directory : nccl_directories(host, library_path)) {
    for (const std::string& path : host.glob(join_path(directory, "libnccl.so.2"))) {
      // The library runs with our privileges, so another user's copy is loaded only if --nccl-library names
      // it.
      const Result<FileInfo> file = host.stat(path);
      if (file && file->is_regular() && (file->uid == 0 || file->uid == ::geteuid()) &&
          (file->mode & S_IWOTH) == 0)
        return path;
    }
  }
  return Fact<std::string>::absent();
}

}  // namespace

std::vector<GpuSlot> read_gpu_slots(const Host& host) {
  std::vector<GpuSlot> slots;
  for (const PciDevice& device : read_pci(host).value_or(PciBus()).gpus) {
    if (device.driver != "nvidia") continue;
    GpuSlot& slot = slots.emplace_back(GpuSlot{.address = device.address, .width = device.port_max_width});
    if (const auto node = to_unsigned(host.value("/sys/bus/pci/devices/" + device.address + "/numa_node")))
      slot.numa_node = static_cast<unsigned>(*node);
  }
  return slots;
}

CheckNodeInfo read_check_node_info(const CheckRequest& request, Clock::time_point deadline) {
  CheckNodeInfo found{
      .jobs = Fact<std::vector<RunningJob>>::unreadable("the node's processes were not read in time"),
      .nccl = Fact<std::string>::unreadable("the search for libnccl.so.2 did not end in time")};
  const bool wants_nccl =
      request.nccl_library.empty() && (request.tests.empty() || has(request.tests, "nccl"));
  call_worker({.job = kCheckNodeInfoJob, .root = request.root, .deadline = [&] { return deadline; }},
              CheckNodeInfoRequest{.root = request.root, .nccl = wants_nccl}, found);
  if (!wants_nccl) found.nccl = request.nccl_library;
  return found;
}

void serve_check_node_info(const Host& host, const CheckNodeInfoRequest& request) {
  const std::vector<GpuSlot> slots = read_gpu_slots(host);
  const std::string cgroups = host.read("/proc/self/cgroup").value_or("");
  const std::string own_cgroup =
      cgroup_path(cgroups, "devices").value_or(cgroup_path(cgroups, "").value_or(""));
  send_section("slots", slots);
  send_section("own_pod_uid", parse_cgroup(own_cgroup).owner.pod_uid);
  const std::string parameters = host.read("/proc/driver/nvidia/params").value_or("");
  send_section("driver_excludes_gpus", contains(value_of(parameters, "ExcludedGpus").value_or(""), "GPU-"));
  send_section("jobs", Fact(find_running_jobs(host, slots)));
  if (request.nccl) send_section("nccl", find_nccl(host, own_variable("LD_LIBRARY_PATH")));
}

}  // namespace gpunode
