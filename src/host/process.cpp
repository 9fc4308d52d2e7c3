#include "host/process.h"

#include <algorithm>
#include <climits>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr size_t kLongestComm = 15;
constexpr std::string_view kNul("\0", 1);

std::optional<int> to_pid(std::string_view text) {
  const auto number = to_integer(text);
  if (!number || *number < 0 || *number > INT_MAX) return std::nullopt;
  return static_cast<int>(*number);
}

struct Stat {
  std::string name;
  int64_t start_ticks = 0;
};

Result<Stat> read_stat(const Host& host, int pid) {
  const std::string path = proc_path(pid, "stat");
  const Result<std::string> text = host.read(path);
  if (!text) return fail(text.error());
  // The name can contain any character, including parentheses.
  const size_t open = text->find('(');
  const size_t close = text->rfind(')');
  if (open == std::string::npos || close == std::string::npos || close < open)
    return fail(path + ": malformed");
  const Views fields = words(std::string_view(*text).substr(close + 1));
  constexpr size_t kStartField = 19;
  const auto start = fields.size() > kStartField ? to_integer(fields[kStartField]) : std::nullopt;
  if (!start) return fail(path + ": malformed");
  return Stat{.name = text->substr(open + 1, close - open - 1), .start_ticks = *start};
}

// The kernel truncates names to 15 bytes. The executable's file name has the rest.
std::string full_name(const Host& host, int pid, std::string name) {
  if (name.size() < kLongestComm) return name;
  const std::string program = host.link_target(proc_path(pid, "exe")).value_or("");
  const std::string_view file = cut(base_name(program), " (deleted)").first;
  return file.starts_with(name) ? std::string(file) : name;
}

// On v1 and hybrid hosts, not every hierarchy has the container's path.
std::string naming_cgroup(std::string_view text) {
  std::string fallback;
  for (const std::string_view controller : {"devices", "freezer", "memory", "", "name=systemd"}) {
    const std::string path = cgroup_path(text, controller).value_or("");
    const bool only_a_slice = path.size() <= 1 || path.ends_with(".slice");
    if (!only_a_slice) return path;
    if (fallback.empty()) fallback = path;
  }
  return fallback;
}

std::string unescape_mount_field(std::string_view field) {
  return replace_all(replace_all(replace_all(field, "\\040", " "), "\\011", "\t"), "\\134", "\\");
}

}  // namespace

Result<std::vector<int>> list_pids(const Host& host) {
  const Result<Strings> names = host.list("/proc");
  if (!names) return fail(names.error());
  std::vector<int> pids;
  for (const std::string& name : *names) {
    if (const auto pid = to_pid(name)) pids.push_back(*pid);
  }
  std::ranges::sort(pids);
  return pids;
}

std::optional<int> own_pid(const Host& host) { return to_pid(host.link_target("/proc/self").value_or("")); }

Result<Process> read_process(const Host& host, int pid) {
  const Result<Stat> stat = read_stat(host, pid);
  if (!stat) return fail(stat.error());
  const Result<std::string> status = host.read(proc_path(pid, "status"));
  if (!status) return fail(status.error());
  const auto field = [&](std::string_view key) { return words(value_of(*status, key).value_or("")); };
  const auto first_pid = [&](std::string_view key) { return to_pid(value_of(*status, key).value_or("")); };

  // Some drivers report the thread that opened the device.
  const int leader = first_pid("Tgid").value_or(pid);
  if (leader != pid) {
    const std::string leader_status = host.read(proc_path(leader, "status")).value_or("");
    if (to_pid(value_of(leader_status, "Tgid").value_or("")) == leader) return read_process(host, leader);
  }
  Process process{.pid = leader,
                  .parent = first_pid("PPid").value_or(0),
                  .name = full_name(host, pid, stat->name),
                  .start_ticks = stat->start_ticks};
  if (const Views pids = field("NSpid"); pids.size() > 1) process.inner_pid = to_pid(pids.back());
  if (const Views uids = field("Uid"); !uids.empty())
    process.uid = static_cast<uint32_t>(to_unsigned(uids.back()).value_or(0));
  Views groups = field("Groups");
  if (const Views gids = field("Gid"); !gids.empty()) groups.push_back(gids.back());
  for (const std::string_view group : groups)
    process.groups.push_back(static_cast<uint32_t>(to_unsigned(group).value_or(0)));
  process.capabilities = to_unsigned(value_of(*status, "CapEff").value_or(""), 16).value_or(0);
  process.cgroup = naming_cgroup(host.read(proc_path(pid, "cgroup")).value_or(""));
  return process;
}

bool still_runs(const Host& host, const Process& process) {
  const Result<Stat> stat = read_stat(host, process.pid);
  return stat && stat->start_ticks == process.start_ticks;
}

std::vector<int> children_of(const Host& host, int pid) {
  const std::string text = host.read(proc_path(pid, fmt::format("task/{}/children", pid))).value_or("");
  std::vector<int> children;
  for (const std::string_view word : words(text)) {
    if (const auto child = to_pid(word)) children.push_back(*child);
  }
  return children;
}

Strings read_arguments(const Host& host, int pid) {
  return owned(words(host.read(proc_path(pid, "cmdline")).value_or(""), kNul));
}

Result<Environment> read_environment(const Host& host, int pid) {
  const Result<std::string> text = host.read(proc_path(pid, "environ"), 8 * kMebibyte);
  if (!text) return fail(text.error());
  return to_environment(owned(words(*text, kNul)));
}

Environment to_environment(const Strings& assignments) {
  Environment environment;
  for (const std::string& assignment : assignments) {
    const auto [name, value] = cut(assignment, "=");
    environment[std::string(name)] = value;
  }
  return environment;
}

std::string value_or_empty(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

std::string option_value(const Strings& arguments, const Strings& names) {
  std::string value;
  for (size_t at = 1; at < arguments.size(); ++at) {
    const auto [name, attached] = cut(arguments[at], "=");
    if (!has(names, name)) continue;
    if (contains(arguments[at], "=")) {
      value = attached;
    } else if (at + 1 < arguments.size()) {
      value = arguments[at + 1];
    }
  }
  return value;
}

Result<std::vector<Mount>> read_mounts(const Host& host, int pid) {
  const Result<std::string> text = host.read(proc_path(pid, "mountinfo"), 16 * kMebibyte);
  if (!text) return fail(text.error());
  std::vector<Mount> mounts;
  for (const std::string_view line : lines(*text)) {
    const auto [before, after] = cut(line, " - ");
    const Views place = words(before);
    const Views kind = words(after);
    if (place.size() < 5 || kind.empty()) continue;
    mounts.push_back({.target = unescape_mount_field(place[4]),
                      .type = std::string(kind.front()),
                      .options = std::string(kind.back())});
  }
  return mounts;
}

Result<std::optional<uint64_t>> read_memlock_limit(const Host& host, int pid) {
  const std::string path = proc_path(pid, "limits");
  const Result<std::string> text = host.read(path);
  if (!text) return fail(text.error());
  const Views values = words(cut(*text, "Max locked memory").second);
  if (values.empty()) return fail(path + ": no limit on locked memory is listed");
  return to_unsigned(values.front());
}

Result<bool> holds_nvidia_device(const Host& host, int pid) {
  constexpr std::string_view kPrefix = "/dev/nvidia";
  const Result<Strings> targets = host.link_targets(proc_path(pid, "fd"), kPrefix);
  if (!targets) return fail(targets.error());
  return (!targets->empty() && contains(targets->back(), kPrefix)) || has(*targets, "/dev/dxg");
}

Strings read_mapped_files(const Host& host, int pid) {
  const std::string text = host.read(proc_path(pid, "maps"), 32 * kMebibyte).value_or("");
  Strings files;
  for (const std::string_view line : lines(text)) {
    const size_t start = line.find('/');
    if (start != std::string_view::npos && (files.empty() || files.back() != line.substr(start)))
      files.emplace_back(line.substr(start));
  }
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  return files;
}

std::optional<std::string> cgroup_path(std::string_view cgroup_file, std::string_view controller) {
  for (const std::string_view line : lines(cgroup_file)) {
    const auto [controllers, path] = cut(cut(line, ":").second, ":");
    if (has(owned(split(controllers, ',')), controller)) return std::string(path);
  }
  return std::nullopt;
}

}  // namespace gpunode
