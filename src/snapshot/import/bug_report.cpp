#include "snapshot/import/bug_report.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/log_time.h"
#include "snapshot/fabric_log.h"

namespace gpunode {
namespace {

constexpr size_t kMostReportFiles = 512;
constexpr size_t kLongestReportFile = size_t{64} << 10U;
constexpr std::string_view kModinfo = "modinfo";
constexpr std::string_view kFabricUnit = "nvidia-fabricmanager.service";
constexpr std::string_view kProcGpus = "/proc/driver/nvidia/gpus/";

bool is_wanted_file(std::string_view path) {
  constexpr std::array kPaths = {"/etc/os-release",
                                 "/etc/issue",
                                 "/proc/cmdline",
                                 "/proc/cpuinfo",
                                 "/proc/modules",
                                 "/proc/driver/nvidia/version",
                                 "/proc/driver/nvidia/params",
                                 "/proc/driver/nvidia/gpus/*/information"};
  return std::ranges::any_of(kPaths, [&](const char* pattern) { return matches_glob(pattern, path); });
}

// The arguments, if the line is "/usr/bin/PROGRAM ARGUMENTS".
std::optional<std::string_view> arguments_of(std::string_view line, std::string_view program) {
  const auto [path, arguments] = cut(line, " ");
  return line.starts_with('/') && base_name(path) == program ? std::optional(arguments) : std::nullopt;
}

}  // namespace

bool is_bug_report_banner(std::string_view line) {
  return line.starts_with("Start of NVIDIA bug report log file");
}

BugReportReader::Part BugReportReader::begin_part(std::string_view heading) {
  if (is_bug_report_banner(heading)) return Part::preamble;
  if (heading == "dmesg:") return Part::dmesg;
  if (heading.starts_with("Scanning kernel log files")) return Part::saved_logs;
  has_end_ |= heading.starts_with("End of NVIDIA bug report");
  if (arguments_of(heading, "nvidia-smi")) return Part::smi;
  if (const auto arguments = arguments_of(heading, "lspci")) {
    name_ = *arguments;
    return name_.ends_with("-t") || name_.ends_with("tv") ? Part::other : Part::lspci;
  }
  if (arguments_of(heading, kModinfo).value_or("").starts_with("nvidia ")) name_ = kModinfo;
  if (arguments_of(heading, "systemctl").value_or("").ends_with(kFabricUnit)) name_ = kFabricUnit;
  if (!name_.empty()) return Part::file;
  if (!heading.starts_with("*** /")) return Part::other;
  // "*** PATH", or "*** PATH does not exist"
  const auto [path, suffix] = cut(heading.substr(4), " ");
  name_ = clean_path(path);
  if (!suffix.empty()) return Part::other;
  if (name_.starts_with("/var/lib/dkms/nvidia") && dkms_logs_.size() < kMostReportFiles)
    dkms_logs_.push_back(shorten(name_, 200));
  if (name_.ends_with("/fabricmanager.log")) return Part::fabric_log;
  return is_wanted_file(name_) ? Part::file : Part::other;
}

void BugReportReader::end_part() {
  // Only a verbose listing names the drivers. In the oldest reports, it covers only NVIDIA's devices.
  if (part_ == Part::lspci && contains(name_, "v") && (!name_.starts_with("-d") || contains(name_, "10de")))
    knows_bus_ = true;
  if (part_ == Part::file && files_.size() < kMostReportFiles) files_.emplace(name_, text_);
  part_ = Part::heading;
  name_.clear();
  text_.clear();
}

// Takes the report's time from a line such as
// "*** ls: -r--r--r-- 1 root root 0 2026-01-26 13:53:22.099113549 -0700 /proc/modules".
// A file in /proc or /sys is dated at its first access. Unlike the report's own date, this is not localized.
void BugReportReader::add_listing(std::string_view line) {
  const Views fields = words(line);
  if (fields.size() < 11 || !(fields[10].starts_with("/proc/") || fields[10].starts_with("/sys/"))) return;
  const std::string_view stamp = line.substr(static_cast<size_t>(fields[7].data() - line.data()));
  if (const int64_t time = parse_log_time(stamp, 0, 0).value_or(0); time > system_.now) {
    system_.now = time;
    utc_offset_ = utc_offset_in(stamp).value_or(0);
  }
}

void BugReportReader::add_dmesg_line(std::string_view line) {
  logs_.add_dmesg_line(line);
  const std::string_view text = trim(split_record(line).first);
  if (text.starts_with("Hypervisor detected")) system_.virtual_machine = true;
  if (text.starts_with("secureboot: Secure boot ") || text.starts_with("Secure boot "))
    system_.secure_boot = text.ends_with("enabled");
}

void BugReportReader::add_line(std::string_view line) {
  if (has_end_) return;
  if (line.starts_with("____________________") && line.find_first_not_of('_') == std::string_view::npos)
    return end_part();
  if (line.starts_with("*** ls: ")) return add_listing(line);
  if (part_ == Part::heading && !line.empty()) {
    part_ = begin_part(line);
    if (part_ != Part::smi) return;
  }
  switch (part_) {
    case Part::preamble:
      // "uname: Linux node1 5.15.0-46-generic #49-Ubuntu ..."
      if (const Views fields = words(line); fields.size() > 3 && fields[0] == "uname:") {
        system_.hostname = fields[2].substr(0, 255);
        system_.kernel = fields[3].substr(0, 255);
      }
      return;
    case Part::file:
      if (name_ == kFabricUnit) parse_fabric_log(line, "its unit's log", fabric_);
      if (text_.size() < kLongestReportFile) text_.append(line).append("\n");
      return;
    case Part::smi:
      if (const auto arguments = arguments_of(line, "nvidia-smi"))
        in_wanted_command_ = has({"--query", "-q", "nvlink --status"}, *arguments);
      has_smi_ = true;
      if (in_wanted_command_) smi_.add_line(line);
      return;
    case Part::lspci:
      return lspci_.add_line(line);
    case Part::saved_logs:
      return logs_.add_saved_line(line);
    case Part::dmesg:
      return add_dmesg_line(line);
    case Part::fabric_log:
      return parse_fabric_log(line, name_, fabric_);
    case Part::heading:
    case Part::other:
      return;
  }
}

const std::string* BugReportReader::file(std::string_view name) const {
  const auto found = files_.find(name);
  return found != files_.end() ? &found->second : nullptr;
}

void BugReportReader::finish_system(Snapshot& snapshot) {
  if (const std::string* release = file("/etc/os-release")) {
    parse_os_release(*release, system_);
  } else if (const std::string* issue = file("/etc/issue"); issue != nullptr && !words(*issue).empty()) {
    const std::string name = lower(words(*issue).front());
    if (has({"ubuntu", "debian", "arch"}, name)) system_.distribution = name;
  }
  if (system_.distribution.empty() && contains(system_.kernel, ".el")) system_.distribution = "rhel";
  if (const std::string* cpus = file("/proc/cpuinfo"))
    system_.virtual_machine |= contains(value_of(*cpus, "flags").value_or(""), "hypervisor");
  system_.wsl = contains(lower(system_.kernel), "microsoft");
  system_.tegra = contains(system_.kernel, "tegra");
  snapshot.system = system_;
}

// modinfo finds the module by its usual name, and DKMS has a log for each kernel that it built one for:
// /var/lib/dkms/nvidia/VERSION/KERNEL/ARCH/log/make.log
void BugReportReader::finish_module_file(KernelModule& module) const {
  const std::string* info = file(kModinfo);
  if (info == nullptr) return;
  bool is_built = cut(*info, "/modinfo").first.find("vermagic:") != std::string_view::npos;
  Strings versions;
  Strings kernels;
  for (const std::string& log : dkms_logs_) {
    const Views parts = words(log, "/");
    if (parts.size() < 7 || !is_driver_version(parts[4])) continue;
    add_once(versions, std::string(parts[4]));
    is_built |= parts[5] == system_.kernel;
    if (parts[5] != "build") add_once(kernels, std::string(parts[5]));
  }
  module.file = is_built ? Fact<std::string>(std::string("nvidia.ko")) : Fact<std::string>::absent();
  if (is_built) return;
  module.dkms_versions = versions;
  module.other_kernels = kernels;
}

void BugReportReader::finish_driver(Snapshot& snapshot) const {
  const std::string* version = file("/proc/driver/nvidia/version");
  const std::string* parameters = file("/proc/driver/nvidia/params");
  if (version != nullptr)
    snapshot.driver_proc = parse_driver_proc(*version, parameters != nullptr ? *parameters : "");
  PciBus bound;
  for (const auto& [path, text] : files_) {
    if (!path.starts_with(kProcGpus) || !snapshot.driver_proc.known()) continue;
    const std::string address(cut(std::string_view(path).substr(kProcGpus.size()), "/").first);
    snapshot.driver_proc.if_known()->gpus.push_back(parse_proc_gpu(address, text));
    bound.gpus.push_back({.address = address, .driver = "nvidia"});
  }
  if (knows_bus_) {
    snapshot.pci = lspci_.finish();
  } else if (!bound.gpus.empty()) {
    snapshot.gaps.push_back({"pci", snapshot.pci.reason()});
    snapshot.pci = bound;
  }

  const std::string* modules = file("/proc/modules");
  if (modules == nullptr) return;
  KernelModule module{.loaded = version != nullptr || value_of(*modules, "nvidia", ' '),
                      .uvm_loaded = value_of(*modules, "nvidia_uvm", ' ').has_value(),
                      .version = snapshot.driver_proc->version,
                      .nodes = Fact<DeviceNodes>::unreadable("a bug report does not list the device nodes")};
  finish_module_file(module);
  if (const std::string* options = file("/proc/cmdline"); options != nullptr && blacklists_nvidia(*options))
    module.blacklisted_in.emplace_back("/proc/cmdline");
  if (!module.loaded) snapshot.driver_proc = Fact<DriverProc>::absent();
  snapshot.module = std::move(module);
}

// If the report has no such unit, nothing is concluded: the daemon may still run in a driver container.
void BugReportReader::finish_fabric(Snapshot& snapshot) {
  snapshot.fabric = fabric_;
  const std::string* status = file(kFabricUnit);
  const std::optional<std::string_view> state =
      status != nullptr ? value_of(*status, "Active") : std::nullopt;
  if (!state) return;
  snapshot.gaps.push_back({"processes", snapshot.services.reason()});
  snapshot.services = state->starts_with("activ") ? Services{{.name = "nv-fabricmanager"}} : Services();
}

void BugReportReader::finish(Snapshot& snapshot) {
  finish_system(snapshot);
  finish_driver(snapshot);
  finish_fabric(snapshot);
  logs_.finish(utc_offset_, snapshot);
  if (has_smi_) smi_.finish(snapshot);
  if (!has_smi_) snapshot.driver.not_asked = "the report has no output of nvidia-smi";
  if (!has_end_) {
    snapshot.gaps.push_back(
        {"capture", part_ == Part::smi
                        ? "the report ends within nvidia-smi's output, as it does when the driver hangs"
                        : "the report is cut short: it has no last line"});
  }
}

}  // namespace gpunode
