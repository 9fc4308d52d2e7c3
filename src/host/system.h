#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/fact.h"
#include "host/host.h"

namespace gpunode {

struct System {
  std::string hostname, kernel;
  std::string distribution;  // os-release's ID
  Strings distribution_like;
  std::string boot_id;  // unlike boot_time, it does not change when the clock is set
  int64_t boot_time = 0, now = 0;
  bool virtual_machine = false, wsl = false, tegra = false;
  std::optional<bool> has_dxg;    // under WSL, the device of Windows's GPUs
  bool system_container = false;  // an LXC or nspawn guest, which boots on another machine's kernel
  bool user_namespace = false;    // its root is not that machine's
  std::string cloud_image;        // a provider's node image that brings the driver

  // How gpunode sees the machine.
  bool container_root = false;  // the root is a container's, or a node's that runs in one
  bool foreign_root = false;    // and gpunode does not run in that container
  bool confined = false;        // gpunode runs in a container or a job, which may hide some GPUs
  std::optional<bool> host_pid_namespace;
  bool proc_is_the_hosts =
      false;  // /proc shows the node's processes, though gpunode may not be among their peers

  std::optional<bool> secure_boot;
  std::string signature_policy;  // what makes the kernel refuse unsigned modules, if anything does
  bool selinux_enforcing = false;
  std::optional<bool> selinux_allows_devices;
  bool cgroup_v2 = false;
  std::optional<int64_t> bpf_jit_harden;
  GPUNODE_FIELDS(hostname, kernel, distribution, distribution_like, boot_id, boot_time, now, virtual_machine,
                 wsl, tegra, container_root, foreign_root, confined, host_pid_namespace, proc_is_the_hosts,
                 secure_boot, signature_policy, selinux_enforcing, selinux_allows_devices, cgroup_v2, has_dxg,
                 system_container, user_namespace, cloud_image, bpf_jit_harden)
};

System read_system(const Host& host);
// "" where the kernel gives none.
std::string read_boot_id(const Host& host);
void parse_os_release(std::string_view text, System& system);
// Names by uid, from /etc/passwd alone: a name service could hang.
std::map<uint32_t, std::string> read_user_names(const Host& host);

}  // namespace gpunode
