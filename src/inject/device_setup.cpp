#include "inject/device_setup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/codec.h"
#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "driver/gpu.h"
#include "driver/kernel_module.h"
#include "host/write.h"
#include "inject/mig_minors.h"
#include "inject/repairs.h"

namespace gpunode {
namespace {

constexpr unsigned kModesetMinor = 254;

using Nodes = std::vector<MissingDeviceNode>;

void add_gpu_nodes(const Host& host, Nodes& nodes) {
  for (const std::string& address : host.list("/proc/driver/nvidia/gpus").value_or(Strings())) {
    const ProcGpu gpu = read_proc_gpu(host, address);
    if (gpu.minor_number && !gpu.excluded)
      nodes.push_back({device_file_of(gpu.minor_number), kNvidiaMajor, *gpu.minor_number});
  }
}

// The driver has an access file for each MIG instance that exists.
void add_mig_nodes(const Host& host, unsigned caps_major, Nodes& nodes) {
  for (const char* pattern : {"gpu*/mig/gi*/access", "gpu*/mig/gi*/ci*/access"}) {
    for (const std::string& path : host.glob(join_path("/proc/driver/nvidia/capabilities", pattern))) {
      const std::string text = host.value(path);
      if (const auto number = to_unsigned(value_of(text, "DeviceFileMinor").value_or(""))) {
        const auto minor = static_cast<unsigned>(*number);
        nodes.push_back({capability_node(minor), caps_major, minor});
      }
    }
  }
}

Nodes nodes_of_loaded_modules(const Host& host) {
  Nodes nodes = {{"/dev/nvidiactl", kNvidiaMajor, kControlMinor}};
  add_gpu_nodes(host, nodes);
  const std::map<std::string, uint32_t> majors = read_device_majors(host);
  if (majors.contains("nvidia-modeset") || host.exists("/sys/module/nvidia_modeset"))
    nodes.push_back({"/dev/nvidia-modeset", kNvidiaMajor, kModesetMinor});
  if (const auto uvm = majors.find("nvidia-uvm"); uvm != majors.end()) {
    nodes.push_back({"/dev/nvidia-uvm", uvm->second, 0});
    nodes.push_back({"/dev/nvidia-uvm-tools", uvm->second, 1});
  }
  if (const auto caps = majors.find("nvidia-caps"); caps != majors.end())
    add_mig_nodes(host, caps->second, nodes);
  return nodes;
}

// A device node from before a module was reloaded has the wrong major, and counts as missing.
bool is_there(const Host& host, const MissingDeviceNode& node) {
  const FileInfo info = host.stat(node.path).value_or(FileInfo());
  return info.is_character_device() && info.device_major == node.major && info.device_minor == node.minor;
}

struct Access {
  mode_t mode = 0666;
  uid_t uid = 0;
  gid_t gid = 0;
};

// A site limits who may use its GPUs through the module's parameters.
Access access_to(const Host& host, const MissingDeviceNode& node) {
  if (node.path.starts_with("/dev/nvidia-caps/")) return {.mode = 0444};
  if (node.major != kNvidiaMajor) return {};
  const std::string parameters = host.read("/proc/driver/nvidia/params").value_or("");
  const auto number = [&](std::string_view key, unsigned usual) {
    return static_cast<unsigned>(to_unsigned(value_of(parameters, key).value_or("")).value_or(usual));
  };
  return {.mode = number("DeviceFileMode", 0666) & 0777U,
          .uid = number("DeviceFileUID", 0),
          .gid = number("DeviceFileGID", 0)};
}

}  // namespace

void serve_device_nodes_job(const Host& host, const DeviceNodesRequest& /*request*/) {
  send_reply(nodes_of_loaded_modules(host));
}

Result<std::vector<MissingDeviceNode>> missing_device_nodes(const NodeAccess& node) {
  const Result<Host> host = Host::open(node.root);
  if (!host) return fail(host.error());
  if (!read_loaded_module(*host).loaded) return fail("the nvidia kernel module is not loaded");
  // Reading a GPU's file in /proc calls into the driver.
  const Clock::time_point end = std::min(node.limits.end, Clock::now() + node.limits.start_silence);
  Result<Nodes> nodes =
      call_worker<Nodes>({.job = kDeviceNodesJob, .root = node.root, .deadline = [&] { return end; }},
                         DeviceNodesRequest{node.root});
  if (!nodes) return fail("/proc/driver/nvidia could not be read: " + nodes.error().message, ETIMEDOUT);
  std::erase_if(*nodes, [&](const MissingDeviceNode& one) { return is_there(*host, one); });
  return nodes;
}

Result<void> create_device_node(const std::string& root, const MissingDeviceNode& device) {
  const Result<Host> host = Host::open(root);
  const Result<UniqueFd> directory =
      host ? make_directories(*host, parent_of(device.path)) : fail(host.error());
  if (!directory) return fail(directory.error());
  const Access access = access_to(*host, device);
  // The node gets its name only once it has its owner and mode.
  const int at = directory->get();
  return replace_entry_at(
      *directory, std::string(base_name(device.path)), device.path, [&](const char* temporary) {
        return ::mknodat(at, temporary, S_IFCHR, makedev(device.major, device.minor)) == 0 &&
               ::fchownat(at, temporary, access.uid, access.gid, AT_SYMLINK_NOFOLLOW) == 0 &&
               ::fchmodat(at, temporary, access.mode, 0) == 0;
      });
}

Result<std::vector<MissingCharLink>> missing_char_links(const NodeAccess& node) {
  const Result<Host> host = Host::open(node.root);
  if (!host) return fail(host.error());
  std::vector<MissingCharLink> links;
  for (const char* pattern : {"/dev/nvidia*", "/dev/nvidia-caps*/*"}) {
    for (const std::string& path : host->glob(pattern)) {
      const FileInfo device = host->stat(path).value_or(FileInfo());
      const std::string link = fmt::format("/dev/char/{}:{}", device.device_major, device.device_minor);
      const FileInfo reached = host->stat(link).value_or(FileInfo());
      const bool is_right = reached.is_character_device() && reached.device_major == device.device_major &&
                            reached.device_minor == device.device_minor;
      if (device.is_character_device() && !is_right)
        links.push_back({.path = link, .target = fmt::format("..{}", cut(path, "/dev").second)});
    }
  }
  return links;
}

Result<void> create_char_link(const std::string& root, const MissingCharLink& link) {
  return Host::open(root).and_then(
      [&](const Host& host) { return replace_link(host, link.path, link.target); });
}

}  // namespace gpunode
