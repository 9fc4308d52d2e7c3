#include "agent/mps/control_daemon.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "driver/kernel_module.h"
#include "host/write.h"
#include "inject/driver_parts.h"

namespace gpunode {
namespace {

constexpr const char* kMpsControlName = "nvidia-cuda-mps-control";
constexpr const char* kMpsServerName = "nvidia-cuda-mps-server";
constexpr std::chrono::seconds kTimeForMpsAnswer{10};
constexpr size_t kLongestMpsAnswer = 64 << 10U, kLongestMpsLog = 256 << 10U;

std::string last_line_of(std::string_view text) {
  const Views all = lines(text);
  return all.empty() ? "nothing" : "'" + shorten(printable(all.back()), 200) + "'";
}

// Containers write in these directories, so no link is followed, and the depth is bounded.
void remove_contents(const UniqueFd& directory, int levels = 32) {
  const Strings names = Host::open(descriptor_path(directory))
                            .and_then([](const Host& inside) { return inside.list("/"); })
                            .value_or(Strings());
  for (const std::string& name : names) {
    if (::unlinkat(directory.get(), name.c_str(), 0) == 0 || levels == 0) continue;
    const UniqueFd below(
        ::openat(directory.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (below) remove_contents(below, levels - 1);
    ::unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR);
  }
}

void remove_if_empty(const Host& host, const std::string& path) {
  if (const Result<UniqueFd> parent = host.open_directory(parent_of(path)))
    ::unlinkat(parent->get(), std::string(base_name(path)).c_str(), AT_REMOVEDIR);
}

// Any user of the node can create this name in /dev/shm first.
Result<void> check_memory_directory(const Host& host) {
  const Result<FileInfo> info = host.stat(kMpsMemoryDirectory);
  if (!info) return fail(info.error());
  if (info->uid == ::geteuid() && (info->mode & (S_IWGRP | S_IWOTH)) == 0 &&
      !host.link_target(kMpsMemoryDirectory))
    return {};
  return fail(fmt::format("{} is a link, or another user can write to it; remove it", kMpsMemoryDirectory));
}

// A directory that containers mount, whatever their user.
Result<UniqueFd> make_clients_directory(const Host& host, const std::string& path, mode_t mode) {
  Result<UniqueFd> directory = make_directories(host, path);
  if (!directory) return directory;
  const std::string handle = descriptor_path(*directory);
  if (::chmod(handle.c_str(), mode) != 0) return fail_errno(path);
  constexpr std::string_view kLabel = "system_u:object_r:container_file_t:s0";
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given
  if (!host.selinux_label(path).empty() &&
      ::setxattr(handle.c_str(), "security.selinux", kLabel.data(), kLabel.size(), 0) != 0)
    return fail_errno("cannot label " + path);
  return directory;
}

// The servers and their clients must have the same /dev/shm. Only the thread gets a new mount namespace.
Result<ChildProcess> start_with_memory(const Command& command, const UniqueFd& log,
                                       const std::string& memory) {
  Result<ChildProcess> child = fail("it was not started");
  std::thread([&] {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
        ::mount(memory.c_str(), "/dev/shm", nullptr, MS_BIND, nullptr) != 0) {
      child = fail_errno("cannot give the MPS daemon its own /dev/shm");
    } else {
      child = ChildProcess::start(command, {ChildProcess::kDevNull, log.get(), log.get()});
    }
  }).join();
  return child;
}

}  // namespace

Result<MpsDriver> find_mps_driver(const Host& host, const std::string& root, const std::string& driver_root) {
  const DriverFiles files = find_driver(host, read_loaded_module(host).version, driver_root);
  if (!files.found()) return fail("the NVIDIA driver is not installed", ENOENT);
  MpsDriver driver;
  for (const DriverPart& part : find_driver_parts(host, files, files.version(), "").parts) {
    const std::string path = clean_path(root + "/" + host.resolve(part.host_path).value_or(part.host_path));
    if (base_name(part.container_path) == kMpsControlName) driver.control = path;
    if (base_name(part.container_path) == kMpsServerName) driver.server = path;
    if (!part.soname.empty() && (part.serves & (kCompute | kUtility)) != 0)
      driver.libraries.emplace(part.soname, path);
  }
  if (!driver.control.empty() && !driver.server.empty()) return driver;
  return fail(fmt::format("the driver's {} is not installed",
                          driver.control.empty() ? kMpsControlName : kMpsServerName),
              ENOENT);
}

Strings MpsControlDaemon::environment() const {
  return {"CUDA_MPS_PIPE_DIRECTORY=" + clean_path(root_ + paths_.pipes),
          "CUDA_MPS_LOG_DIRECTORY=" + clean_path(root_ + paths_.logs),
          "LD_LIBRARY_PATH=" + clean_path(root_ + libraries_path()),
          "PATH=" + clean_path(root_ + libraries_path())};
}

Result<std::string> MpsControlDaemon::ask(const MpsDriver& driver, const std::string& commands) const {
  const UniqueFd input(::memfd_create("commands", MFD_CLOEXEC));
  const UniqueFd output(::memfd_create("answer", MFD_CLOEXEC));
  if (!input || !output || ::pwrite(input.get(), commands.data(), commands.size(), 0) < 0)
    return fail_errno("cannot talk to the MPS daemon");
  Result<ChildProcess> child = ChildProcess::start({.program = driver.control,
                                                    .arguments = {kMpsControlName},
                                                    .environment = environment(),
                                                    .group = ProcessGroup::own},
                                                   {input.get(), output.get(), output.get()});
  if (!child) return fail(child.error());
  const std::optional<int> status = child->wait_until(Clock::now() + kTimeForMpsAnswer);
  if (!status) {
    child->stop();
    return fail(fmt::format("the MPS daemon did not answer in {} s", kTimeForMpsAnswer.count()), ETIME);
  }
  std::string answer = read_at(output, 0, kLongestMpsAnswer);
  if (*status == 0) return answer;
  return fail(
      fmt::format("the MPS daemon cannot be reached: {} says {}", kMpsControlName, last_line_of(answer)),
      ECONNREFUSED);
}

Result<Strings> MpsControlDaemon::ask_for_pids(const MpsDriver& driver, const std::string& command) const {
  return ask(driver, command + "\n").map([](const std::string& answer) {
    Strings pids = owned(lines(answer));
    std::erase_if(pids, [](const std::string& line) { return !to_unsigned(line); });
    return pids;
  });
}

void MpsControlDaemon::adopt(const MpsDriver& driver) {
  const Result<Strings> servers = ask_for_pids(driver, "get_server_list");
  is_adopted_ = servers || servers.error().code == ETIME;
}

// The directories stay the same from one start to the next, because containers have them mounted.
Result<void> MpsControlDaemon::prepare_directories(const MpsDriver& driver) const {
  if (clean_path(root_ + paths_.pipes + "/control_privileged").size() >= sizeof(sockaddr_un::sun_path))
    return fail(fmt::format("the root {} is too long for the MPS daemon's socket", root_));
  Result<void> made =
      make_directories(*host_, kMpsMemoryDirectory)
          .and_then([&](const UniqueFd& /*directory*/) { return check_memory_directory(*host_); })
          .and_then([&] { return make_clients_directory(*host_, paths_.memory, 01777); })
          .and_then(
              [&](const UniqueFd& /*memory*/) { return make_clients_directory(*host_, paths_.pipes, 0755); })
          .map([](const UniqueFd& pipes) { remove_contents(pipes); });
  // The daemon finds the server, and the server its libraries, by name. Their own directories would bring
  // the node's C library into a pod.
  std::map<std::string, std::string> links = driver.libraries;
  links[kMpsServerName] = driver.server;
  for (const auto& [name, target] : links) {
    if (made) made = replace_link(*host_, join_path(libraries_path(), name), target);
  }
  return made;
}

Result<UniqueFd> MpsControlDaemon::open_log() const {
  const Result<UniqueFd> directory = make_directories(*host_, paths_.logs);
  if (!directory) return fail(directory.error());
  UniqueFd log(::openat(directory->get(), "control.log",
                        O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644));
  if (!log) return fail_errno(log_path());
  return log;
}

// The daemon logs every probe, and /run is memory.
void MpsControlDaemon::trim_log() const {
  if (host_->stat(log_path()).value_or(FileInfo()).size <= kLongestMpsLog) return;
  const std::string tail = host_->read_tail(log_path(), kLongestMpsLog / 2).value_or("");
  if (const Result<UniqueFd> log = open_log(); log && ::ftruncate(log->get(), 0) == 0)
    std::ignore = write_all(log->get(), log_path(), tail);
}

Result<void> MpsControlDaemon::launch(const MpsDriver& driver, const MpsRequest& request) {
  Strings uuids;
  for (const MpsDevice& device : request.devices) uuids.push_back(device.uuid);
  Strings variables = environment();
  variables.push_back("CUDA_VISIBLE_DEVICES=" + join(uuids, ","));
  const Command command{.program = driver.control,
                        .arguments = {kMpsControlName, "-f"},
                        .environment = variables,
                        .group = ProcessGroup::own_session};
  const std::string memory = root_ + host_->resolve(paths_.memory).value_or(paths_.memory);
  return open_log()
      .and_then([&](const UniqueFd& log) { return start_with_memory(command, log, memory); })
      .map([&](ChildProcess child) { child_ = child; });
}

// A device is named by its place in CUDA_VISIBLE_DEVICES. The daemon drops the limit for a UUID that it
// cannot look up, and exits with 0 after any command, so each limit is read back.
Result<void> MpsControlDaemon::set_limits(const MpsDriver& driver, const MpsRequest& request) const {
  const int64_t percent = request.thread_percent.value_or(100);
  std::string commands = fmt::format("set_default_active_thread_percentage {}\n", percent);
  size_t memory_limits = 0;
  for (size_t at = 0; at < request.devices.size(); ++at) {
    const std::optional<int64_t>& mib = request.devices[at].memory_mib;
    if (!mib) continue;
    commands += fmt::format(
        "set_default_device_pinned_mem_limit {0} {1}M\nget_default_device_pinned_mem_limit {0}\n", at, *mib);
    ++memory_limits;
  }
  const Result<std::string> answer = ask(driver, commands + "get_default_active_thread_percentage\n");
  if (!answer) return fail(answer.error());
  // A memory limit comes back rounded down to its largest unit, such as "19G".
  const Views said = words(*answer);
  const auto sizes = std::ranges::count_if(said, [](std::string_view word) {
    return contains("KMGT", word.substr(word.size() - 1)) &&
           to_unsigned(word.substr(0, word.size() - 1)) > 0U;
  });
  if (std::cmp_equal(sizes, memory_limits) && !said.empty() &&
      to_integer(cut(said.back(), ".").first) == percent)
    return {};
  return fail(
      fmt::format("the MPS daemon did not take its limits: it says {}", last_line_of(join(owned(said), " "))),
      EIO);
}

Result<void> MpsControlDaemon::start(const MpsDriver& driver, const MpsRequest& request) {
  Result<void> started = prepare_directories(driver).and_then([&] { return launch(driver, request); });
  if (!started) return started;
  const Clock::time_point deadline = Clock::now() + kTimeForMpsAnswer;
  do {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    started = check_exit().and_then([&] { return set_limits(driver, request); });
  } while (!started && started.error().code == ECONNREFUSED && Clock::now() < deadline);
  // A server keeps the limits with which it was started.
  if (started && ask_for_pids(driver, "get_server_list") != Strings())
    started = fail("a client reached the MPS daemon before its limits were set", EIO);
  if (!started) end_processes();
  return started;
}

// A server that outlived its daemon would keep the GPU from the next one.
void MpsControlDaemon::end_processes() {
  if (!child_) return;
  const pid_t group = -child_->pid();
  child_->stop();
  stop_process(group, [group] { return ::kill(group, 0) != 0; });
  child_.reset();
}

Result<void> MpsControlDaemon::check_exit() {
  const std::optional<int> status = child_ ? child_->wait_until({}) : std::nullopt;
  if (!status) return {};
  end_processes();
  if (WIFSIGNALED(*status))
    return fail(fmt::format("the MPS daemon was ended by signal {}", WTERMSIG(*status)), ESRCH);
  return fail(
      fmt::format("the MPS daemon exited with {}, and {} ends with {}", WEXITSTATUS(*status), log_path(),
                  last_line_of(host_->read_tail(log_path(), kLongestMpsAnswer).value_or(""))),
      ESRCH);
}

Result<void> MpsControlDaemon::probe(const MpsDriver& driver, const MpsRequest& request) {
  trim_log();
  Result<void> set = set_limits(driver, request);
  if (set) return set;
  if (set.error().code == ECONNREFUSED) is_adopted_ = false;
  if (!child_) return set;
  // Its clients may still be at work, so the choice is a person's.
  return fail(fmt::format("{}. To restart it, which ends its clients: sudo kill -KILL {}",
                          set.error().message, child_->pid()),
              set.error().code);
}

Result<Strings> MpsControlDaemon::clients(const MpsDriver& driver) const {
  const Result<Strings> servers = ask_for_pids(driver, "get_server_list");
  if (!servers) return fail(servers.error());
  Strings all;
  for (const std::string& server : *servers) {
    const Result<Strings> pids = ask_for_pids(driver, "get_client_list " + server);
    if (!pids) return fail(pids.error());
    all.insert(all.end(), pids->begin(), pids->end());
  }
  return all;
}

// Without -f, a server waits for a client that has come meanwhile.
void MpsControlDaemon::end_idle_servers(const MpsDriver& driver) const {
  if (clients(driver) != Strings()) return;
  for (const std::string& server : ask_for_pids(driver, "get_server_list").value_or(Strings()))
    std::ignore = ask(driver, fmt::format("shutdown_server {}\n", server));
}

Result<void> MpsControlDaemon::stop(const Result<MpsDriver>& driver) {
  const Result<std::string> quit =
      driver.and_then([&](const MpsDriver& found) { return ask(found, "quit -t 2\n"); });
  if (!quit && is_adopted_ && quit.error().code != ECONNREFUSED) return fail(quit.error());
  end_processes();
  is_adopted_ = false;
  return {};
}

void MpsControlDaemon::remove_files() const {
  Strings directories = {paths_.pipes, paths_.logs, libraries_path()};
  if (check_memory_directory(*host_)) directories.push_back(paths_.memory);
  for (const std::string& path : directories) {
    if (const Result<UniqueFd> directory = host_->open_directory(path)) remove_contents(*directory);
    remove_if_empty(*host_, path);
  }
  std::ignore = remove_entry(*host_, paths_.status);
  remove_if_empty(*host_, paths_.directory);  // a new request may have come
}

}  // namespace gpunode
