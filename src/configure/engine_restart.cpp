#include "configure/engine_restart.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <thread>

#include "base/format.h"
#include "base/path.h"
#include "host/signals.h"

namespace gpunode {
namespace {

constexpr std::string_view kContainerdUnit = "containerd.service";
// The first has precedence.
constexpr std::array kUnitDirectories = {
    "/etc/systemd/system.control",   "/run/systemd/system.control", "/run/systemd/transient",
    "/etc/systemd/system",           "/run/systemd/system",         "/run/systemd/generator",
    "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",     "/lib/systemd/system"};
// A daemon that refuses its configuration exits within this time.
constexpr std::chrono::seconds kStartupTime{2};

using UnitSettings = std::map<std::string, std::string>;

// The unit's file, then its drop-ins, as systemd applies them.
Strings files_of_unit(const Host& host) {
  Strings files;
  std::map<std::string, std::string> drop_ins;
  for (const char* directory : kUnitDirectories) {
    const std::string unit = join_path(directory, kContainerdUnit);
    if (files.empty() && host.exists(unit)) files.push_back(unit);
    for (const std::string& pattern : {unit + ".d/*.conf", join_path(directory, "service.d/*.conf")}) {
      for (const std::string& path : host.glob(pattern)) drop_ins.emplace(base_name(path), path);
    }
  }
  for (const auto& [name, path] : drop_ins) files.push_back(path);
  return files;
}

Result<UnitSettings> read_service_section(const Host& host) {
  UnitSettings settings = {{"Restart", "no"}, {"KillMode", "control-group"}};
  for (const std::string& path : files_of_unit(host)) {
    const Result<std::string> text = host.read_text(path);
    if (!text) return fail(text.error());
    std::string_view section;
    for (const std::string_view line : lines(*text)) {
      const auto [key, value] = cut(trim(line), "=");
      if (key.starts_with('[')) section = key;
      if (section == "[Service]") settings[std::string(trim(key))] = trim(value);
    }
  }
  return settings;
}

std::optional<Process> find_successor(const Host& host, const Engine& engine) {
  for (const Process& process : find_services(host).value_or(Services())) {
    if (process.name == name_of(engine.kind) && process.pid != engine.pid &&
        base_name(process.cgroup) == kContainerdUnit)
      return process;
  }
  return std::nullopt;
}

}  // namespace

std::string why_not_restart(const Host& host, const Engine& engine) {
  if (engine.kind != EngineKind::containerd || engine.flavour != Flavour::plain)
    return "only a containerd with a systemd unit of its own can be restarted alone";
  const Result<Process> daemon = read_process(host, engine.pid.value_or(0));
  const Result<Services> services = find_services(host);
  if (!daemon || !services) return (daemon ? services.error() : daemon.error()).message;
  if (!host.exists("/run/systemd/system") || daemon->parent != 1 ||
      base_name(daemon->cgroup) != kContainerdUnit)
    return fmt::format("systemd does not run it as {}, so nothing may start it again", kContainerdUnit);
  if (find_service(*services, "dockerd") != nullptr)
    return "Docker runs here too, and systemd may restart it with containerd, which stops its containers";
  Result<UnitSettings> unit = read_service_section(host);
  if (!unit) return unit.error().message;
  if (const std::string& policy = (*unit)["Restart"]; policy != "always")
    return fmt::format("{} has Restart={}, so systemd may not start it again", kContainerdUnit, policy);
  if (const std::string& mode = (*unit)["KillMode"]; mode != "process")
    return fmt::format("{} has KillMode={}, so the containers would end with it", kContainerdUnit, mode);
  return {};
}

Result<void> terminate_daemon(const Host& host, const Engine& engine) {
  return read_process(host, engine.pid.value_or(0)).and_then([&](const Process& daemon) {
    return signal_process(host, daemon, SIGTERM);
  });
}

bool comes_back(const Host& host, const Engine& engine, std::chrono::duration<double> timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (std::chrono::steady_clock::now() < deadline) {
    const std::optional<Process> successor = find_successor(host, engine);
    std::this_thread::sleep_for(successor ? kStartupTime : std::chrono::milliseconds(200));
    if (successor && still_runs(host, *successor)) return true;
  }
  return false;
}

}  // namespace gpunode
