#include "host/system.h"

#include <algorithm>
#include <array>

#include "host/process.h"

namespace gpunode {
namespace {

// The kernel gives the first PID namespace this fixed number.
constexpr std::string_view kHostPidNamespace = "pid:[4026531836]";

void read_distribution(const Host& host, System& system) {
  Result<std::string> text = host.read_text("/etc/os-release");
  if (!text) text = host.read_text("/usr/lib/os-release");
  if (text) parse_os_release(*text, system);
}

void read_clock(const Host& host, System& system) {
  const std::string stat = host.read("/proc/stat", 8 * kMebibyte).value_or("");
  // Beyond this, a damaged file could overflow the sums of times.
  constexpr int64_t kLatest = int64_t{1} << 40U;
  const auto seconds = [&](std::string_view text) {
    return std::clamp<int64_t>(to_integer(text).value_or(0), 0, kLatest);
  };
  system.boot_id = read_boot_id(host);
  system.boot_time = seconds(value_of(stat, "btime", ' ').value_or(""));
  system.now = system.boot_time + seconds(cut(host.value("/proc/uptime"), ".").first);
}

bool is_virtual_machine(const Host& host) {
  const std::string product = host.value("/sys/class/dmi/id/product_name");
  if (const Result<UniqueFd> cpus = host.open_regular("/proc/cpuinfo")) {
    // x86 has a processor flag for this, and the first processor's flags are enough.
    const std::string first = read_at(*cpus, 0, 8192);
    if (const auto flags = value_of(first, "flags")) return contains(*flags, "hypervisor");
  }
  if (contains(product, "metal")) return false;
  const std::string maker = host.value("/sys/class/dmi/id/sys_vendor") + " " + product;
  constexpr std::array kMakers = {"QEMU",       "KVM",    "VMware",  "Xen",
                                  "Amazon EC2", "Google", "Virtual", "OpenStack"};
  return host.exists("/sys/hypervisor/type") ||
         std::ranges::any_of(kMakers, [&](const char* name) { return contains(maker, name); });
}

std::optional<bool> shares_root(const Host& host, int pid) {
  const Result<Host> root = host.root_of(pid);
  const Result<FileInfo> theirs = root ? root->stat("/") : fail(root.error());
  const Result<FileInfo> ours = host.stat("/");
  if (!theirs || !ours) return std::nullopt;
  return theirs->same_file(*ours);
}

void read_viewpoint(const Host& host, System& system) {
  const std::optional<int> self = own_pid(host);
  if (const Result<std::string> name = host.link_target("/proc/self/ns/pid")) {
    system.host_pid_namespace = *name == kHostPidNamespace;
  }
  const std::optional<bool> own_root = self ? shares_root(host, *self) : std::nullopt;
  const bool marked = host.exists("/.dockerenv") || host.exists("/run/.containerenv") ||
                      host.exists("/run/secrets/kubernetes.io") ||
                      host.exists("/var/run/secrets/kubernetes.io");
  const std::string first = host.value("/proc/1/comm");
  const Result<std::string> first_namespace = host.link_target("/proc/1/ns/pid");
  const bool nested = first_namespace ? *first_namespace != kHostPidNamespace
                                      : system.host_pid_namespace == false && own_root == true;
  const Result<Process> ourselves = self ? read_process(host, *self) : fail("not in this /proc");
  system.proc_is_the_hosts =
      first_namespace ? !nested : system.host_pid_namespace == true || (ourselves && ourselves->inner_pid);
  // WSL2 and system containers have a PID namespace too, but still count as machines.
  const bool boots = first == "systemd" || first.starts_with("init");
  const bool enroot = own_root == true && host.exists("/etc/rc") && host.exists("/.lock");
  const bool apptainer = own_root == true && host.exists("/.singularity.d");
  system.container_root =
      marked || enroot || apptainer || (nested && !boots) || shares_root(host, 1) == false;
  system.foreign_root = system.container_root && own_root != true;

  const std::string cgroup = host.read("/proc/self/cgroup").value_or("");
  const bool in_job = contains(cgroup, "/step_");
  system.confined = system.container_root || own_root == false || in_job;
}

void read_nesting(const Host& host, System& system) {
  const std::string manager = host.value("/run/systemd/container");
  system.system_container =
      !system.container_root &&
      (manager.starts_with("lxc") || manager == "systemd-nspawn" || host.exists("/dev/.lxc"));
  // "0 0 4294967295" maps every user to itself.
  const std::string map = system.system_container ? host.value("/proc/1/uid_map") : "";
  const Views range = words(map);
  system.user_namespace = range.size() >= 3 && range[1] != "0";
}

std::string find_cloud_image(const Host& host, const System& system) {
  constexpr auto kMarkers = std::to_array<std::pair<const char*, const char*>>({
      {"/etc/eks/release", "Amazon EKS"},
      {"/opt/azure/containers", "AKS"},
      {"/opt/deeplearning/install-driver.sh", "Deep Learning VM"},
  });
  if (system.distribution == "bottlerocket") return "Bottlerocket";
  for (const auto& [path, name] : kMarkers) {
    if (host.exists(path)) return name;
  }
  return {};
}

void read_security(const Host& host, System& system) {
  // Four bytes of attributes, then the value.
  const Result<std::string> variable =
      host.read("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c");
  if (variable && !variable->empty()) system.secure_boot = variable->back() == 1;
  const std::string lockdown = host.value("/sys/kernel/security/lockdown");
  if (contains(lockdown, "[") && !contains(lockdown, "[none]")) {
    system.signature_policy = "lockdown=" + std::string(cut(cut(lockdown, "[").second, "]").first);
  } else if (host.value("/sys/module/module/parameters/sig_enforce") == "Y") {
    system.signature_policy = "module.sig_enforce=1";
  }
  system.bpf_jit_harden = to_integer(host.value("/proc/sys/net/core/bpf_jit_harden"));
  system.selinux_enforcing = host.value("/sys/fs/selinux/enforce") == "1";
  if (const std::string flag = host.value("/sys/fs/selinux/booleans/container_use_devices"); !flag.empty()) {
    system.selinux_allows_devices = flag.starts_with('1');
  }
}

}  // namespace

void parse_os_release(std::string_view text, System& system) {
  system.distribution = trim(value_of(text, "ID", '=').value_or(""), "\"'");
  system.distribution_like = owned(words(value_of(text, "ID_LIKE", '=').value_or(""), "\"' "));
}

std::string read_boot_id(const Host& host) { return host.value("/proc/sys/kernel/random/boot_id"); }

System read_system(const Host& host) {
  System system;
  system.hostname = host.value("/proc/sys/kernel/hostname");
  system.kernel = host.value("/proc/sys/kernel/osrelease");
  read_distribution(host, system);
  read_clock(host, system);
  read_viewpoint(host, system);
  read_nesting(host, system);
  read_security(host, system);
  system.cloud_image = find_cloud_image(host, system);
  // /proc answers with the reader's host name, which in a pod is the pod's.
  if (system.hostname.empty() || (system.confined && !system.container_root)) {
    const std::string stored = host.read_text("/etc/hostname").value_or("");
    const Views names = lines(stored);
    const auto name = std::ranges::find_if(
        names, [](std::string_view line) { return !trim(line).empty() && !line.starts_with('#'); });
    if (name != names.end()) system.hostname = trim(*name);
  }
  system.virtual_machine = is_virtual_machine(host);
  system.wsl = host.exists("/dev/dxg") || contains(lower(system.kernel), "microsoft");
  if (system.wsl) system.has_dxg = host.exists("/dev/dxg");
  system.tegra =
      host.exists("/etc/nv_tegra_release") || host.exists("/dev/nvhost-gpu") || host.exists("/dev/nvgpu");
  system.cgroup_v2 = host.exists("/sys/fs/cgroup/cgroup.controllers");
  return system;
}

std::map<uint32_t, std::string> read_user_names(const Host& host) {
  const std::string text = host.read_text("/etc/passwd", 16 * kMebibyte).value_or("");
  std::map<uint32_t, std::string> names;
  for (const std::string_view line : lines(text)) {
    const Views fields = split(trim(line), ':');
    if (fields.size() < 3 || fields[0].starts_with('#')) continue;
    if (const auto uid = to_unsigned(fields[2])) names.emplace(static_cast<uint32_t>(*uid), fields[0]);
  }
  return names;
}

}  // namespace gpunode
