#include "driver/kernel_module.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/elf.h"

namespace gpunode {
namespace {

constexpr std::string_view kProcDriver = "/proc/driver/nvidia";

bool is_loaded(const Host& host, std::string_view modules, const std::string& name) {
  return value_of(modules, name, ' ').has_value() || host.exists("/sys/module/" + name + "/initstate");
}

bool is_sandbox_with_gpu(const Host& host) {
  const FileInfo control = host.stat("/dev/nvidiactl").value_or(FileInfo());
  return control.is_character_device() && control.device_major == kNvidiaMajor &&
         control.device_minor == kControlMinor && host.list("/sys/module").value_or(Strings()).empty();
}

// Debian calls it nvidia-current, nvidia-tesla-470 and so on.
bool is_main_module(std::string_view path) {
  const std::string_view name = cut(base_name(path), ".ko").first;
  if (name == "nvidia") return true;
  const bool companion = name.ends_with("-uvm") || name.ends_with("-drm") || name.ends_with("-modeset") ||
                         name.ends_with("-peermem");
  const bool renamed = name.starts_with("nvidia-current") || name.starts_with("nvidia-tesla") ||
                       name.starts_with("nvidia-legacy") || name.starts_with("nvidia-open");
  return renamed && !companion;
}

Result<std::string> find_module_file(const Host& host, const std::string& directory) {
  const Result<std::string> index = host.read(directory + "/modules.dep", 8 * kMebibyte);
  // Without the index, as in most containers, nothing is known.
  if (!index) return fail(index.error().message, EIO);
  for (const std::string_view line : lines(*index)) {
    const std::string_view path = cut(line, ":").first;
    if (contains(path, "nvidia") && is_main_module(path)) return absolute_from(directory, path);
  }
  return fail_errno(directory, ENOENT);
}

std::string version_of_module_file(const Host& host, const std::string& path, const std::string& kernel) {
  constexpr size_t kLimit = 65536;
  std::string info = read_elf_section(host, path, ".modinfo", kLimit);
  if (const Result<UniqueFd> file = host.open_regular(path); file && info.empty())
    info = read_at(*file, 0, kLimit);
  for (const std::string_view entry : words(info, std::string_view("\0\n", 2))) {
    if (entry.starts_with("version=")) return find_driver_version(cut(entry, "=").second);
  }
  // A compressed module cannot be read, but DKMS links each kernel to the version that it installed.
  for (const std::string& directory : host.glob("/var/lib/dkms/nvidia*")) {
    for (const std::string& name : host.list(directory).value_or(Strings())) {
      if (!name.starts_with("kernel-" + kernel + "-")) continue;
      return find_driver_version(cut(host.link_target(join_path(directory, name)).value_or(""), "/").first);
    }
  }
  return {};
}

Strings find_blacklists(const Host& host) {
  Strings places;
  for (const char* pattern : {"/etc/modprobe.d/*.conf", "/usr/lib/modprobe.d/*.conf"}) {
    for (const std::string& path : host.glob(pattern)) {
      const std::string text = host.read_text(path).value_or("");
      for (const std::string_view line : lines(text)) {
        const Views parts = words(line);
        if (parts.size() < 2 || parts[1] != "nvidia") continue;
        const bool switched_off = parts.size() == 3 && (parts[2] == "off" || parts[2].ends_with("/false") ||
                                                        parts[2].ends_with("/true"));
        if (parts[0] == "blacklist" || switched_off) add_once(places, path);
      }
    }
  }
  if (blacklists_nvidia(host.value("/proc/cmdline"))) places.emplace_back("/proc/cmdline");
  return places;
}

void read_installed_modules(const Host& host, const std::string& kernel, KernelModule& module) {
  const std::string base = host.exists("/lib/modules") ? "/lib/modules" : "/usr/lib/modules";
  const std::string directory = join_path(base, kernel);
  module.file = find_module_file(host, directory);
  if (module.file.known()) module.file_version = version_of_module_file(host, *module.file, kernel);
  module.has_headers = host.exists(directory + "/build");
  if (module.loaded) return;
  if (const Result<std::string> end = host.read_tail(*module.file, 64);
      end && module.file->ends_with(".ko")) {
    module.file_signed = contains(*end, "Module signature appended");
  }
  for (const std::string& release : host.list(base).value_or(Strings())) {
    if (release != kernel && find_module_file(host, join_path(base, release)))
      module.other_kernels.push_back(release);
  }
  for (const std::string& path : host.glob("/var/lib/dkms/nvidia*/*")) {
    if (is_driver_version(base_name(path))) add_once(module.dkms_versions, std::string(base_name(path)));
  }
  module.blacklisted_in = find_blacklists(host);
}

}  // namespace

bool blacklists_nvidia(std::string_view kernel_command_line) {
  return std::ranges::any_of(words(kernel_command_line), [](std::string_view option) {
    const auto [name, modules] = cut(option, "=");
    return name.ends_with("blacklist") && has(owned(split(modules, ',')), "nvidia");
  });
}

KernelModule read_loaded_module(const Host& host) {
  const std::string modules = host.read("/proc/modules").value_or("");
  KernelModule module;
  // A sandboxed kernel, such as gVisor, lists no modules at all, and shows only the driver's devices.
  module.loaded = is_loaded(host, modules, "nvidia") || host.exists(join_path(kProcDriver, "version")) ||
                  (modules.empty() && is_sandbox_with_gpu(host));
  module.uvm_loaded = is_loaded(host, modules, "nvidia_uvm") ||
                      read_device_majors(host).contains("nvidia-uvm") ||
                      (modules.empty() && host.exists("/dev/nvidia-uvm"));
  if (!module.loaded) return module;
  for (std::string& name : host.list("/sys/bus/pci/drivers/nvidia").value_or(Strings())) {
    if (contains(name, ":")) module.bound_gpus.push_back(std::move(name));
  }
  module.version = find_driver_version(host.value("/sys/module/nvidia/version"));
  if (module.version.empty())
    module.version = find_driver_version(host.value(join_path(kProcDriver, "version")));
  return module;
}

KernelModule read_kernel_module(const Host& host, const std::string& kernel) {
  KernelModule module = read_loaded_module(host);
  if (const Result<std::string> taint = host.read("/sys/module/nvidia/taint"))
    module.open = !contains(*taint, "P");
  if (const std::string hmm = host.value("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm"); !hmm.empty()) {
    module.hmm_disabled = hmm == "Y" || hmm == "1";
  }
  // A sysfs directory's mtime is the time of its first access, which udev makes as the module loads.
  if (const Result<FileInfo> uvm = host.stat("/sys/module/nvidia_uvm")) module.uvm_loaded_by = uvm->modified;
  module.majors = read_device_majors(host);
  module.nodes = read_device_nodes(host);
  const Result<FileInfo> helper = host.stat("/usr/bin/nvidia-modprobe");
  module.has_modprobe_helper = helper && (helper->mode & S_ISUID) != 0;
  read_installed_modules(host, kernel, module);
  return module;
}

Result<DriverProc> parse_driver_proc(std::string_view version, std::string_view parameters) {
  const std::string_view banner = cut(version, "\n").first;
  DriverProc proc{.version = find_driver_version(banner), .open = contains(banner, "Open Kernel Module")};
  if (proc.version.empty()) return fail(fmt::format("{}/version: names no driver version", kProcDriver));
  proc.nvlink_disabled = value_of(parameters, "NvLinkDisable") == "1";
  return proc;
}

Result<DriverProc> read_driver_proc(const Host& host) {
  const Result<std::string> text = host.read(join_path(kProcDriver, "version"));
  if (!text) return fail(text.error());
  Result<DriverProc> proc =
      parse_driver_proc(*text, host.read(join_path(kProcDriver, "params")).value_or(""));
  if (!proc) return proc;
  for (std::string& address : host.list(join_path(kProcDriver, "gpus")).value_or(Strings())) {
    proc->gpus.push_back({.address = std::move(address)});
  }
  return proc;
}

ProcGpu read_proc_gpu(const Host& host, const std::string& address) {
  return parse_proc_gpu(address,
                        host.read(fmt::format("{}/gpus/{}/information", kProcDriver, address)).value_or(""));
}

ProcGpu parse_proc_gpu(const std::string& address, std::string_view text) {
  const auto field = [&](std::string_view key) { return std::string(value_of(text, key).value_or("")); };
  ProcGpu gpu{.address = address,
              .model = field("Model"),
              .uuid = field("GPU UUID"),
              .uses_gsp = is_driver_version(field("GPU Firmware")),
              .excluded = field("GPU Excluded") == "Yes" || field("Blacklisted") == "Yes",
              .vbios = field("Video BIOS")};
  if (contains(gpu.uuid, "?")) gpu.uuid.clear();
  if (const auto number = to_unsigned(field("Device Minor")))
    gpu.minor_number = static_cast<unsigned>(*number);
  return gpu;
}

}  // namespace gpunode
