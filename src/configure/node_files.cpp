#include "configure/node_files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include <chrono>
#include <thread>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/state_directory.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kLockPatience{30};
constexpr int kMaxLinks = 40;

std::string name_of(const std::string& path) { return std::string(base_name(path)); }

Result<UniqueFd> make_directory(const Host& host, const std::string& path, Readers readers) {
  Result<UniqueFd> directory = host.open_directory(path);
  if (directory || directory.error().code != ENOENT || path == "/") return directory;
  Result<UniqueFd> parent = make_directory(host, parent_of(path), Readers::everyone);
  if (!parent) return parent;
  if (::mkdirat(parent->get(), name_of(path).c_str(), readers == Readers::owner ? 0700 : 0755) != 0)
    return fail_errno(path);
  return host.open_directory(path);
}

// SELinux labels and access lists. A file system that refuses one gives the file its usual one.
void copy_attributes(const UniqueFd& from, const UniqueFd& to) {
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(
      static_cast<size_t>(std::max<ssize_t>(::flistxattr(from.get(), names.data(), names.size()), 0)));
  std::string value(XATTR_SIZE_MAX, '\0');
  for (const std::string& name : owned(split(names, '\0'))) {
    const ssize_t size = ::fgetxattr(from.get(), name.c_str(), value.data(), value.size());
    if (size >= 0) ::fsetxattr(to.get(), name.c_str(), value.data(), static_cast<size_t>(size), 0);
  }
}

Result<void> take_over_identity(const Host& host, const std::string& path, const UniqueFd& file,
                                Readers readers) {
  const Result<UniqueFd> old = host.open_regular(path);
  if (!old && !old.error().is_absence()) return fail(old.error());
  if (!old)
    return ::fchmod(file.get(), readers == Readers::owner ? 0600 : 0644) == 0 ? Result<void>()
                                                                              : fail_errno(path);
  const Result<FileInfo> info = stat_of(*old, path);
  if (!info) return fail(info.error());
  if (::fchown(file.get(), info->uid, info->gid) != 0) return fail_errno(path + ": cannot keep its owner");
  copy_attributes(*old, file);
  return ::fchmod(file.get(), info->mode & 07777U) == 0 ? Result<void>() : fail_errno(path);
}

// The name is fixed, so that the next run clears what a killed one left. The node's lock makes that safe.
Result<void> replace_through(const Host& host, const UniqueFd& staging, const UniqueFd& directory,
                             const std::string& path, std::string_view text, Readers readers) {
  const char* temporary = ".gpunode-new";
  ::unlinkat(staging.get(), temporary, 0);
  const UniqueFd file(::openat(staging.get(), temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return fail_errno(path);
  Result<void> written = write_all(file.get(), path, text);
  if (written) written = take_over_identity(host, path, file, readers);
  if (written && (::fsync(file.get()) != 0 ||
                  ::renameat(staging.get(), temporary, directory.get(), name_of(path).c_str()) != 0)) {
    written = fail_errno(path);
  }
  if (written) ::fsync(directory.get());
  if (!written) ::unlinkat(staging.get(), temporary, 0);
  return written;
}

Result<void> remove_file(const Host& host, const std::string& path) {
  const Result<UniqueFd> directory = host.open_directory(parent_of(path));
  if (!directory) return directory.error().is_absence() ? Result<void>() : fail(directory.error());
  if (::unlinkat(directory->get(), name_of(path).c_str(), 0) != 0 && errno != ENOENT) return fail_errno(path);
  return {};
}

std::string follow_links(const Host& host, const std::string& path, int& links_left) {
  if (Result<std::string> resolved = host.resolve(path)) return std::move(*resolved);
  if (path == "/") return path;
  const std::string directory = follow_links(host, parent_of(path), links_left);
  std::string place = join_path(directory, base_name(path));
  const Result<std::string> target = host.link_target(place);
  if (!target || --links_left < 0) return place;
  return follow_links(host, absolute_from(directory, *target), links_left);
}

Result<StateDirectory> open_state(const Host& host, StateDirectory::Create create) {
  return host.open_directory("/").and_then(
      [&](const UniqueFd& root) { return StateDirectory::open(root, ::geteuid(), create); });
}

}  // namespace

bool may_be_locked(const Host& host) {
  return !host.exists("/run") || open_state(host, StateDirectory::Create::no);
}

Result<UniqueFd> lock_node(const Host& host) {
  // A tree without /run is no running machine, so it has no other user who could hold its root.
  Result<UniqueFd> file =
      host.exists("/run")
          ? open_state(host, StateDirectory::Create::yes).and_then([](const StateDirectory& state) {
              return state.open_lock_file("configure.lock");
            })
          : host.open_directory("/");
  // Without the lock, carry_out() still refuses a file that has changed since the plan.
  if (!file) return UniqueFd();
  const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
  while (::flock(file->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() > deadline)
      return fail(fmt::format("another run of gpunode has held its lock for {} s", kLockPatience.count()),
                  EBUSY);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return file;
}

Result<std::optional<std::string>> read_if_present(const Host& host, const std::string& path) {
  Result<std::string> text = host.read(path);
  if (text) return std::optional(std::move(*text));
  if (text.error().code == ENOENT) return std::nullopt;
  return fail(text.error());
}

std::string real_path(const Host& host, const std::string& path) {
  int links_left = kMaxLinks;
  return follow_links(host, clean_path(path), links_left);
}

std::string outside_drop_ins(const std::string& directory) {
  return directory.ends_with(".d") ? parent_of(directory) : directory;
}

Result<void> put_file(const Host& host, const std::string& path, const std::optional<std::string>& text,
                      Readers readers) {
  const std::string target = real_path(host, path);
  if (!text) return remove_file(host, target);
  const Result<UniqueFd> directory = make_directory(host, parent_of(target), readers);
  if (!directory) return fail(directory.error());
  // CRI-O would parse a half-written file in its drop-in directory.
  if (const std::string outside = outside_drop_ins(parent_of(target)); outside != parent_of(target)) {
    const Result<UniqueFd> staging = host.open_directory(outside);
    if (staging && replace_through(host, *staging, *directory, target, *text, readers)) return {};
  }
  return replace_through(host, *directory, *directory, target, *text, readers);
}

Result<void> put_link(const Host& host, const std::string& path, const std::string& target) {
  const Result<UniqueFd> directory = host.open_directory(parent_of(path));
  if (!directory) return fail(directory.error());
  if (::symlinkat(target.c_str(), directory->get(), name_of(path).c_str()) != 0) return fail_errno(path);
  return {};
}

void remove_directory_if_empty(const Host& host, const std::string& path) {
  if (const Result<UniqueFd> parent = host.open_directory(parent_of(path)))
    ::unlinkat(parent->get(), name_of(path).c_str(), AT_REMOVEDIR);
}

}  // namespace gpunode
