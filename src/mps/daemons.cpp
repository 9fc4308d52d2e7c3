#include "mps/daemons.h"

#include <fcntl.h>

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/write.h"

namespace gpunode {
namespace {

// A supervisor locks one byte of this file to keep others out, and a second to be seen by readers.
constexpr const char* kLockName = "supervisor.lock";
constexpr off_t kExcludingByte = 0, kAnnouncingByte = 1;

struct flock lock_on(off_t byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
}

std::string lock_path() { return fmt::format("{}/{}", kMpsDirectory, kLockName); }

Result<bool> is_supervised(const Host& host) {
  const Result<UniqueFd> file = host.open_regular(lock_path());
  if (!file) return file.error().is_absence() ? Result<bool>(false) : fail(file.error());
  struct flock lock = lock_on(kAnnouncingByte);
  if (::fcntl(file->get(), F_OFD_GETLK, &lock) != 0) return fail_errno(lock_path());
  return lock.l_type != F_UNLCK;
}

// The longest one still leaves room for the daemon's socket in a socket address.
bool is_name(std::string_view text) {
  constexpr size_t kLongestName = 50;
  return !text.empty() && text.size() <= kLongestName &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") ==
             std::string_view::npos;
}

Result<void> check_name(const std::string& name) {
  return is_name(name) ? Result<void>()
                       : fail(fmt::format("'{}' cannot name an MPS daemon", printable(name)));
}

// The values become commands to the daemon, which ignores a wrong one without a word.
Result<void> check_request(const MpsRequest& request) {
  if (request.devices.empty()) return fail("it names no device");
  if (const int64_t percent = request.thread_percent.value_or(1); percent < 1 || percent > 100)
    return fail(fmt::format("the thread limit of {}% is not from 1 to 100", percent));
  for (const MpsDevice& device : request.devices) {
    if (!is_name(device.uuid)) return fail(fmt::format("'{}' is not a UUID", printable(device.uuid)));
    if (device.memory_mib.value_or(1) < 1)
      return fail(fmt::format("the memory limit of {} is under 1 MiB", device.uuid));
  }
  return {};
}

template <class Content>
std::optional<Content> read_content(const Host& host, const std::string& path, std::string& damage) {
  const Result<std::string> text = host.read_text(path);
  if (!text) {
    if (!text.error().is_absence()) damage = text.error().message;
    return std::nullopt;
  }
  Content content;
  const Result<void> read =
      parse_json(*text).and_then([&](const Tree& tree) { return decode(tree, content); });
  if (read) return content;
  damage = fmt::format("{}: {}", path, read.error().message);
  return std::nullopt;
}

MpsDaemon read_daemon(const Host& host, const std::string& name) {
  const MpsPaths paths = mps_paths(name);
  MpsDaemon daemon{.name = name};
  daemon.status = read_content<MpsStatus>(host, paths.status, daemon.damage);
  daemon.request = read_content<MpsRequest>(host, paths.request, daemon.damage);
  if (const Result<void> valid = daemon.request ? check_request(*daemon.request) : Result<void>(); !valid) {
    daemon.damage = fmt::format("{}: {}", paths.request, valid.error().message);
    daemon.request.reset();
  }
  return daemon;
}

Result<void> write_if_changed(const Host& host, const std::string& path, const Tree& content) {
  const std::string text = to_json(content);
  return host.read(path) == text ? Result<void>() : replace_file(host, path, text);
}

}  // namespace

MpsPaths mps_paths(const std::string& name) {
  const std::string directory = fmt::format("{}/{}", kMpsDirectory, name);
  return {.directory = directory,
          .request = directory + "/request.json",
          .status = directory + "/status.json",
          .pipes = directory + "/pipe",
          .logs = directory + "/log",
          .memory = fmt::format("{}/{}", kMpsMemoryDirectory, name)};
}

Result<MpsDaemons> read_mps_daemons(const Host& host) {
  // The lock is read first: a status that is read after it cannot be an earlier supervisor's.
  const Result<bool> has_supervisor = is_supervised(host);
  const Result<Strings> names = host.list(kMpsDirectory);
  if (!names) return fail(names.error());
  if (!has_supervisor) return fail(has_supervisor.error());
  MpsDaemons all{.is_supervised = *has_supervisor};
  for (const std::string& name : *names) {
    if (is_name(name)) all.daemons.push_back(read_daemon(host, name));
  }
  return all;
}

Result<void> mps_daemon_problem(const MpsDaemons& all, const MpsDaemon& daemon) {
  if (!daemon.damage.empty()) return fail(daemon.damage);
  if (!all.is_supervised)
    return fail("`gpunode mps` does not run on this node (the chart's mps.enabled, or gpunode-mps.service)",
                ESRCH);
  if (daemon.status && daemon.status->is_running && daemon.status->request == daemon.request) return {};
  if (daemon.status && !daemon.status->problem.empty()) return fail(daemon.status->problem, EIO);
  return fail("the MPS daemon is starting", EAGAIN);
}

Result<void> request_mps_daemon(const Host& host, const std::string& name, const MpsRequest& request) {
  return check_name(name).and_then([&] { return check_request(request); }).and_then([&] {
    return write_if_changed(host, mps_paths(name).request, encode(request));
  });
}

Result<void> withdraw_mps_request(const Host& host, const std::string& name) {
  const std::string path = mps_paths(name).request;
  return check_name(name).and_then(
      [&] { return host.exists(path) ? remove_entry(host, path) : Result<void>(); });
}

Result<void> check_mps_daemon(const Host& host, const std::string& name, const MpsRequest& request) {
  return check_name(name).and_then([&] { return is_supervised(host); }).and_then([&](bool has_supervisor) {
    MpsDaemon daemon = read_daemon(host, name);
    daemon.request = request;
    return mps_daemon_problem({.is_supervised = has_supervisor}, daemon);
  });
}

MpsContainerEdits mps_container_edits(const std::string& name, const std::string& pipe_directory_inside) {
  const MpsPaths paths = mps_paths(name);
  return {.variables = {{"CUDA_MPS_PIPE_DIRECTORY", pipe_directory_inside}},
          .mounts = {{pipe_directory_inside, paths.pipes}, {"/dev/shm", paths.memory}}};
}

Result<void> write_mps_status(const Host& host, const std::string& name, const MpsStatus& status) {
  return write_if_changed(host, mps_paths(name).status, encode(status));
}

Result<UniqueFd> lock_mps_supervision(const Host& host) {
  const Result<UniqueFd> directory = make_directories(host, kMpsDirectory);
  if (!directory) return fail(directory.error());
  UniqueFd file(::openat(directory->get(), kLockName, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct flock lock = lock_on(kExcludingByte);
  if (file && ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return file;
  if (file && errno == EAGAIN) return fail("another `gpunode mps` runs on this node", EBUSY);
  return fail_errno(lock_path());
}

void announce_mps_supervision(const UniqueFd& lock) {
  struct flock announcement = lock_on(kAnnouncingByte);
  ::fcntl(lock.get(), F_OFD_SETLK, &announcement);
}

}  // namespace gpunode
