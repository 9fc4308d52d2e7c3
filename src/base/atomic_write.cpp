#include "base/atomic_write.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/file.h"
#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

constexpr int kOpenEntryFlags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

std::string temporary_name(unsigned number) {
  return number == 0 ? ".gpunode-new" : fmt::format(".gpunode-new-{}", number);
}

// A link or a device node cannot be locked, so it is named after a temporary file, whose lock covers both.
std::string companion_name(const std::string& temporary) { return temporary + ".entry"; }

bool still_has_name(const UniqueFd& file, const UniqueFd& directory, const std::string& name) {
  struct stat opened {};
  struct stat named {};
  return ::fstat(file.get(), &opened) == 0 &&
         ::fstatat(directory.get(), name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// Removes the temporary file unless its writer is still running. Returns whether there was such an entry.
bool remove_if_abandoned(const UniqueFd& directory, const std::string& name) {
  struct stat info {};
  if (::fstatat(directory.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return false;
  if (!S_ISREG(info.st_mode)) return true;
  // NFS grants an exclusive lock only on a file that is open for writing.
  const UniqueFd file(::openat(directory.get(), name.c_str(), O_RDWR | kOpenEntryFlags));
  if (file && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && still_has_name(file, directory, name)) {
    ::unlinkat(directory.get(), companion_name(name).c_str(), 0);
    ::unlinkat(directory.get(), name.c_str(), 0);
  }
  return true;
}

// These hold SELinux labels and ACLs. If the file system refuses one, the file keeps its default.
void copy_extended_attributes(const UniqueFd& from, const UniqueFd& to) {
  if (::flistxattr(from.get(), nullptr, 0) <= 0) return;
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(
      static_cast<size_t>(std::max<ssize_t>(::flistxattr(from.get(), names.data(), names.size()), 0)));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string& name : owned(split(names, '\0'))) {
    const ssize_t size = ::fgetxattr(from.get(), name.c_str(), value.data(), value.size());
    if (size >= 0) ::fsetxattr(to.get(), name.c_str(), value.data(), static_cast<size_t>(size), 0);
  }
}

// Gives `file` the attributes with which it is to replace the entry `name`.
Result<void> set_attributes(const UniqueFd& file, const UniqueFd& directory, const std::string& name,
                            std::string_view path, const WriteOptions& options) {
  mode_t mode = options.mode;
  struct stat old {};
  if (options.keep_attributes != KeepAttributes::no &&
      ::fstatat(directory.get(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0) {
    if (!S_ISREG(old.st_mode)) return fail(fmt::format("{}: not a regular file", path));
    if (::fchown(file.get(), old.st_uid, old.st_gid) != 0) {
      const int error = errno;
      if (error != EPERM || options.keep_attributes == KeepAttributes::yes)
        return fail_errno(fmt::format("{}: cannot keep its owner", path), error);
    }
    const UniqueFd old_file(::openat(directory.get(), name.c_str(), O_RDONLY | kOpenEntryFlags));
    if (old_file) copy_extended_attributes(old_file, file);
    mode = old.st_mode & 07777U;
  }
  if (::fchmod(file.get(), mode) != 0) return fail_errno(path);
  return {};
}

// The file is already replaced by now, so a directory that cannot be flushed is not a failed write.
void flush_directory(const UniqueFd& directory) {
  const UniqueFd readable(::openat(directory.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (readable) ::fsync(readable.get());
}

}  // namespace

TemporaryFile::TemporaryFile(int directory, std::string name, UniqueFd file, UniqueFd lock)
    : directory_(directory), name_(std::move(name)), file_(std::move(file)), lock_(std::move(lock)) {}

TemporaryFile::~TemporaryFile() {
  if (lock_) ::unlinkat(directory_, name_.c_str(), 0);
}

Result<TemporaryFile> TemporaryFile::create(const UniqueFd& directory, std::string_view path) {
  for (unsigned number = 0;; ++number) {
    std::string name = temporary_name(number);
    remove_if_abandoned(directory, name);
    UniqueFd file(::openat(directory.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file && errno == EEXIST) continue;
    if (!file) return fail_errno(path);
    // The lock has its own descriptor, since `file` is closed before the rename.
    UniqueFd lock(::openat(directory.get(), name.c_str(), O_RDONLY | kOpenEntryFlags));
    if (!lock && errno != ENOENT) return fail_errno(path);
    // Until the file is locked, another writer may remove it as abandoned. On a file system without locks,
    // nobody removes it.
    if (!lock || (::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !still_has_name(file, directory, name))
      continue;
    while (remove_if_abandoned(directory, temporary_name(number + 1))) ++number;
    return TemporaryFile(directory.get(), std::move(name), std::move(file), std::move(lock));
  }
}

Result<void> TemporaryFile::rename_to(const UniqueFd& directory, const std::string& name,
                                      std::string_view path) {
  if (::close(file_.release()) != 0 ||
      ::renameat(directory_, name_.c_str(), directory.get(), name.c_str()) != 0)
    return fail_errno(path);
  lock_ = {};
  return {};
}

Result<void> replace_file_at(const UniqueFd& directory, const std::string& name, std::string_view path,
                             std::string_view data, const WriteOptions& options, const UniqueFd* staging) {
  Result<TemporaryFile> temporary = TemporaryFile::create(staging != nullptr ? *staging : directory, path);
  if (!temporary) return fail(temporary.error());
  const UniqueFd& file = temporary->file();
  Result<void> done = write_all(file.get(), path, data);
  if (done) done = set_attributes(file, directory, name, path, options);
  if (done && options.flush && ::fsync(file.get()) != 0) done = fail_errno(path);
  if (done) done = temporary->rename_to(directory, name, path);
  if (done && options.flush) flush_directory(directory);
  return done;
}

Result<void> replace_entry_at(const UniqueFd& directory, const std::string& name, std::string_view path,
                              const std::function<bool(const char* temporary)>& create) {
  const Result<TemporaryFile> reservation = TemporaryFile::create(directory, path);
  if (!reservation) return fail(reservation.error());
  const std::string temporary = companion_name(reservation->name());
  if (create(temporary.c_str()) &&
      ::renameat(directory.get(), temporary.c_str(), directory.get(), name.c_str()) == 0)
    return {};
  const int error = errno;
  ::unlinkat(directory.get(), temporary.c_str(), 0);
  return fail_errno(path, error);
}

}  // namespace gpunode
