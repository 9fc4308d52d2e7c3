#include "host/host.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "host/path_walk.h"
#include "host/write.h"

namespace gpunode {
namespace {

// O_NONBLOCK keeps a FIFO from hanging the open.
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
constexpr size_t kMaxDirectoryEntries = 1'000'000;
constexpr size_t kMaxGlobNames = 500'000;

int64_t file_system_of(const UniqueFd& file) {
  struct statfs info {};
  return ::fstatfs(file.get(), &info) == 0 ? info.f_type : 0;
}

// Calls getdents64 directly, since opendir() would take five more system calls for each directory.
Result<Strings> names_in(const UniqueFd& directory, std::string_view path) {
  Strings names;
  std::array<char, 16384> entries;  // NOLINT(cppcoreguidelines-pro-type-member-init): the kernel fills it
  while (names.size() <= kMaxDirectoryEntries) {
    const long size = ::syscall(SYS_getdents64, directory.get(), entries.data(), entries.size());
    if (size == 0 || (size < 0 && errno == ENOENT)) return names;  // ENOENT: it was just removed
    if (size < 0) return fail_errno(path);
    uint16_t length = 0;
    for (size_t at = 0; std::cmp_less(at, size); at += length) {
      std::memcpy(&length, &entries.at(at + offsetof(dirent64, d_reclen)), sizeof length);
      const std::string_view name = &entries.at(at + offsetof(dirent64, d_name));
      if (name != "." && name != "..") names.emplace_back(name);
    }
  }
  return fail_errno(path, EFBIG);
}

Failure fail_to_open(const Failure& failure) {
  end_worker_if_starved(failure.value());
  return failure;
}

}  // namespace

bool is_kernel_interface(const UniqueFd& file) {
  const int64_t type = file_system_of(file);
  return type == PROC_SUPER_MAGIC || type == SYSFS_MAGIC || type == DEBUGFS_MAGIC || type == TRACEFS_MAGIC;
}

Result<FileInfo> stat_of(const UniqueFd& file, std::string_view name) {
  struct stat info {};
  if (::fstat(file.get(), &info) != 0) return fail_errno(name);
  return FileInfo{.mode = info.st_mode,
                  .uid = info.st_uid,
                  .gid = info.st_gid,
                  .size = static_cast<uint64_t>(info.st_size),
                  .modified = info.st_mtim.tv_sec,
                  .device_major = major(info.st_rdev),
                  .device_minor = minor(info.st_rdev),
                  .file_system = info.st_dev,
                  .inode = info.st_ino};
}

std::string read_at(const UniqueFd& file, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset));
  bytes.resize(count > 0 ? static_cast<size_t>(count) : 0);
  return bytes;
}

std::string proc_path(int pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }

Result<Host> Host::open(const std::string& root, Resolver resolver) {
  UniqueFd directory(::open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return fail_errno(root);
  return Host(std::move(directory), resolver, true);
}

Result<Host> Host::enter(std::string_view directory) const {
  Result<UniqueFd> handle = open_path(directory, O_PATH | O_DIRECTORY);
  if (!handle) return fail(handle.error());
  return Host(std::move(*handle), resolver_, trusted_);
}

Result<Host> Host::root_of(int pid) const {
  const std::string path = proc_path(pid, "root");
  const Result<UniqueFd> process = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  if (!process) return fail(process.error());
  if (file_system_of(*process) != PROC_SUPER_MAGIC) {
    Result<Host> root = enter(path);
    if (root) root->trusted_ = false;
    return root;
  }
  // /proc/PID/root is a magic link: its text is useless, and only the kernel can follow it into the
  // container.
  UniqueFd root(::openat(process->get(), "root", O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!root) return fail_to_open(fail_errno(path));
  return Host(std::move(root), resolver_, false);
}

Result<UniqueFd> Host::open_path(std::string_view path, int flags) const {
  if (path.empty() || path.find('\0') != std::string_view::npos) return fail_errno(path, ENOENT);
  if (resolver_ == Resolver::openat2) {
    open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    UniqueFd file(
        static_cast<int>(::syscall(SYS_openat2, root_.get(), std::string(path).c_str(), &how, sizeof how)));
    if (file) return file;
    // An old kernel, a seccomp filter, or a rename that raced with the lookup.
    if (errno != ENOSYS && errno != EINVAL && errno != EPERM && errno != EAGAIN)
      return fail_to_open(fail_errno(path));
  }
  Result<WalkedPath> walked = walk_in_root(root_, path, flags);
  if (!walked) return fail_to_open(fail(walked.error()));
  return std::move(walked->file);
}

Result<UniqueFd> Host::reopen(const UniqueFd& handle, std::string_view path) const {
  // Opened through the handle, so that the path cannot be swapped for a device after its check.
  UniqueFd file(::open(descriptor_path(handle).c_str(), kReadFlags | O_CLOEXEC));
  if (file) return file;
  if (errno == ENOENT && trusted_) return open_path(path, kReadFlags);
  return fail_to_open(fail_errno(path, errno == ENOENT ? ENOTSUP : errno));
}

UniqueFd Host::open_without_links(std::string_view path, int flags) const {
  errno = ENOSYS;
  if (resolver_ != Resolver::openat2 || contains(path, "..") || path.find('\0') != std::string_view::npos)
    return {};
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  return UniqueFd(
      static_cast<int>(::syscall(SYS_openat2, root_.get(), std::string(path).c_str(), &how, sizeof how)));
}

Result<UniqueFd> Host::open_regular(std::string_view path) const {
  if (!trusted_) return open_plain_file(path);
  // These places are read thousands of times, and only root can put a device there: one open is enough.
  const bool only_root_writes =
      path.starts_with("/proc/") || path.starts_with("/sys/") || path.starts_with("/run/containerd/");
  UniqueFd direct = only_root_writes ? open_without_links(path, kReadFlags) : UniqueFd();
  const bool is_open = static_cast<bool>(direct);
  if (only_root_writes && !is_open && errno == ENOENT) return fail_errno(path);
  Result<UniqueFd> handle = is_open ? std::move(direct) : open_path(path, O_PATH);
  if (!handle) return handle;
  const Result<FileInfo> info = stat_of(*handle, path);
  if (!info) return fail(info.error());
  if (!info->is_regular()) return fail(fmt::format("{}: not a regular file", path));
  return is_open ? std::move(handle) : reopen(*handle, path);
}

Result<UniqueFd> Host::open_plain_file(std::string_view path) const {
  Result<UniqueFd> handle = open_path(path, O_PATH);
  if (!handle) return handle;
  if (!stat_of(*handle, path).value_or(FileInfo()).is_regular() || is_kernel_interface(*handle))
    return fail(fmt::format("{}: not a regular file", path));
  return reopen(*handle, path);
}

Result<std::string> Host::read_plain_file(std::string_view path, size_t limit) const {
  return open_plain_file(path).and_then(
      [&](const UniqueFd& file) { return read_all(file.get(), path, limit); });
}

Result<UniqueFd> Host::open_directory(std::string_view path) const {
  return open_path(path, O_RDONLY | O_DIRECTORY);
}

Result<UniqueFd> Host::open_device(std::string_view path, uint32_t device_major,
                                   uint32_t device_minor) const {
  Result<UniqueFd> handle = open_path(path, O_PATH);
  if (!handle) return handle;
  const Result<FileInfo> info = stat_of(*handle, path);
  if (!info || !info->is_character_device() || info->device_major != device_major ||
      info->device_minor != device_minor) {
    return fail(fmt::format("{}: not the device {}:{}", path, device_major, device_minor));
  }
  return reopen(*handle, path);
}

Result<std::string> Host::read(std::string_view path, size_t limit) const {
  const Result<UniqueFd> file = open_regular(path);
  if (!file) return fail(file.error());
  return read_all(file->get(), path, limit);
}

Result<std::string> Host::read_text(std::string_view path, size_t limit) const {
  return read(path, limit).map(normalize_text);
}

Result<std::string> Host::read_tail(std::string_view path, size_t size) const {
  const Result<UniqueFd> file = open_regular(path);
  if (!file) return fail(file.error());
  const Result<FileInfo> info = stat_of(*file, path);
  if (!info) return fail(info.error());
  if (info->size <= size) return read_at(*file, 0, size);
  const std::string tail = read_at(*file, info->size - size, size);
  const std::string_view whole_lines = cut(tail, "\n").second;
  return trim(whole_lines).empty() ? tail : std::string(whole_lines);
}

std::string Host::value(std::string_view path) const {
  const Result<UniqueFd> file = open_regular(path);
  std::array<char, 4096> text;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
  const ssize_t size = file ? ::read(file->get(), text.data(), text.size()) : 0;
  return size > 0 ? std::string(trim({text.data(), static_cast<size_t>(size)})) : "";
}

Result<FileInfo> Host::stat(std::string_view path) const {
  const Result<UniqueFd> handle = open_path(path, O_PATH);
  if (!handle) return fail(handle.error());
  return stat_of(*handle, path);
}

Result<std::string> Host::link_target(std::string_view path) const {
  const Result<UniqueFd> directory = open_path(parent_of(path), O_PATH | O_DIRECTORY);
  if (!directory) return fail(directory.error());
  return read_link_at(directory->get(), std::string(base_name(path)), path);
}

std::string Host::selinux_label(std::string_view path) const {
  const Result<UniqueFd> handle = open_path(path, O_PATH);
  std::array<char, 256> label{};
  const bool found = handle && ::getxattr(descriptor_path(*handle).c_str(), "security.selinux", label.data(),
                                          label.size() - 1) > 0;
  return found ? label.data() : "";
}

Result<std::string> Host::resolve(std::string_view path) const {
  // Two fast cases: a path with no link, and one that ends in a link to a file beside it, as a soname does.
  if (open_without_links(path, O_PATH)) return clean_path(path);
  if (errno == ENOENT) return fail_errno(path);
  if (const UniqueFd link = open_without_links(path, O_PATH | O_NOFOLLOW)) {
    const std::string name = read_link_at(link.get(), "", path).value_or("/");
    const std::string beside = join_path(parent_of(path), name);
    if (!contains(name, "/") && open_without_links(beside, O_PATH)) return clean_path(beside);
  }
  Result<WalkedPath> walked = walk_in_root(root_, path, O_PATH);
  if (!walked) return fail(walked.error());
  return std::move(walked->real_path);
}

Result<Strings> Host::list(std::string_view directory) const {
  const Result<UniqueFd> handle = open_directory(directory);
  if (!handle) return fail(handle.error());
  Result<Strings> names = names_in(*handle, directory);
  if (names) std::ranges::sort(*names);
  return names;
}

Result<Strings> Host::link_targets(std::string_view directory, std::string_view enough) const {
  const Result<UniqueFd> handle = open_directory(directory);
  if (!handle) return fail(handle.error());
  Result<Strings> names = names_in(*handle, directory);
  if (!names) return names;
  Strings targets;
  for (const std::string& name : *names) {
    Result<std::string> target = read_link_at(handle->get(), name, directory);
    if (!target && target.error().is_denial()) return fail(target.error());
    if (!target) continue;
    targets.push_back(std::move(*target));
    if (!enough.empty() && contains(targets.back(), enough)) break;
  }
  return targets;
}

Strings Host::glob(std::string_view pattern) const {
  Strings paths = {""};
  bool listed = false;
  size_t names_seen = 0;
  for (const std::string_view part : words(pattern, "/")) {
    listed = part.find_first_of("*?[") != std::string_view::npos;
    Strings deeper;
    for (const std::string& directory : paths) {
      if (names_seen > kMaxGlobNames && listed) break;
      if (!listed) {
        deeper.push_back(join_path(directory, part));
        continue;
      }
      for (const std::string& name : list(directory + "/").value_or(Strings())) {
        ++names_seen;
        if (matches_glob(part, name)) deeper.push_back(join_path(directory, name));
      }
    }
    paths = std::move(deeper);
  }
  if (!listed) std::erase_if(paths, [&](const std::string& path) { return !exists(path); });
  return paths;
}

}  // namespace gpunode
