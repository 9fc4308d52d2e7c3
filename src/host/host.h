#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace gpunode {

constexpr size_t kMebibyte = size_t{1} << 20U;

struct FileInfo {
  mode_t mode = 0;
  uint32_t uid = 0, gid = 0;
  uint64_t size = 0;
  int64_t modified = 0;
  uint32_t device_major = 0, device_minor = 0;
  uint64_t file_system = 0, inode = 0;

  [[nodiscard]] bool is_regular() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_character_device() const { return S_ISCHR(mode); }
  [[nodiscard]] bool same_file(const FileInfo& other) const {
    return file_system == other.file_system && inode == other.inode;
  }
};

// A machine, or a container, seen under a root. No link and no ".." leads out of that root, only
// regular files are read, and errors give paths relative to that root.
class Host {
 public:
  // `walk` is for kernels without openat2.
  enum class Resolver : uint8_t { openat2, walk };

  [[nodiscard]] static Result<Host> open(const std::string& root, Resolver resolver = Resolver::openat2);
  // A directory of this machine as a root of its own.
  [[nodiscard]] Result<Host> enter(std::string_view directory) const;
  // The files that a process sees. They are untrusted: nothing on its /proc or /sys is read.
  [[nodiscard]] Result<Host> root_of(int pid) const;

  [[nodiscard]] Result<std::string> read(std::string_view path, size_t limit = kMebibyte) const;
  // For a file that people edit: see normalize_text().
  [[nodiscard]] Result<std::string> read_text(std::string_view path, size_t limit = kMebibyte) const;
  // See open_plain_file().
  [[nodiscard]] Result<std::string> read_plain_file(std::string_view path, size_t limit) const;
  // The whole lines among the last `size` bytes.
  [[nodiscard]] Result<std::string> read_tail(std::string_view path, size_t size) const;
  // A short file of /proc or /sys, trimmed; "" if it cannot be read.
  [[nodiscard]] std::string value(std::string_view path) const;

  [[nodiscard]] Result<FileInfo> stat(std::string_view path) const;
  [[nodiscard]] bool exists(std::string_view path) const { return stat(path).has_value(); }
  [[nodiscard]] Result<std::string> link_target(std::string_view path) const;
  // "" without SELinux.
  [[nodiscard]] std::string selinux_label(std::string_view path) const;
  // The path without links.
  [[nodiscard]] Result<std::string> resolve(std::string_view path) const;
  // Names, sorted.
  [[nodiscard]] Result<Strings> list(std::string_view directory) const;
  // Where the links in a directory point, such as /proc/PID/fd. Stops after a target that holds `enough`.
  [[nodiscard]] Result<Strings> link_targets(std::string_view directory, std::string_view enough = "") const;
  // Existing paths, sorted. Directories that cannot be listed match nothing.
  [[nodiscard]] Strings glob(std::string_view pattern) const;

  [[nodiscard]] Result<UniqueFd> open_regular(std::string_view path) const;
  // A regular file that is not on /proc or /sys, where a hostile link could lead.
  [[nodiscard]] Result<UniqueFd> open_plain_file(std::string_view path) const;
  [[nodiscard]] Result<UniqueFd> open_directory(std::string_view path) const;
  // Opens the file only if it is this character device. Opening a device can block.
  [[nodiscard]] Result<UniqueFd> open_device(std::string_view path, uint32_t device_major,
                                             uint32_t device_minor) const;

 private:
  Host(UniqueFd root, Resolver resolver, bool trusted)
      : root_(std::move(root)), resolver_(resolver), trusted_(trusted) {}

  [[nodiscard]] Result<UniqueFd> open_path(std::string_view path, int flags) const;
  // One system call, which fails if any part of the path is a link.
  [[nodiscard]] UniqueFd open_without_links(std::string_view path, int flags) const;
  [[nodiscard]] Result<UniqueFd> reopen(const UniqueFd& handle, std::string_view path) const;

  UniqueFd root_;
  Resolver resolver_;
  bool trusted_;
};

[[nodiscard]] Result<FileInfo> stat_of(const UniqueFd& file, std::string_view name);
// Whether the file is on procfs, sysfs, debugfs or tracefs. Reading a "regular" file there can block or have
// effects, as /proc/kmsg does.
bool is_kernel_interface(const UniqueFd& file);
// Up to `size` bytes; fewer at the end of the file or after an error.
std::string read_at(const UniqueFd& file, uint64_t offset, size_t size);
// "/proc/PID/name"
std::string proc_path(int pid, std::string_view name);

}  // namespace gpunode
