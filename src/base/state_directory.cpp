#include "base/state_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "base/format.h"

namespace gpunode {
namespace {

// No link is followed, so nothing leads out of the root.
UniqueFd open_subdirectory(const UniqueFd& parent, const std::string& name) {
  return UniqueFd(::openat(parent.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

Result<StateDirectory> StateDirectory::open(const UniqueFd& root, uid_t user, Create create) {
  const std::string parent_name = user == 0 ? "run" : "tmp";
  const std::string name = user == 0 ? "gpunode" : fmt::format("gpunode-{}", user);
  const std::string path = fmt::format("/{}/{}", parent_name, name);
  const UniqueFd parent = open_subdirectory(root, parent_name);
  if (!parent ||
      (create == Create::yes && ::mkdirat(parent.get(), name.c_str(), 0755) != 0 && errno != EEXIST))
    return fail_errno(path);
  UniqueFd directory = open_subdirectory(parent, name);
  struct stat info {};
  if (!directory || ::fstat(directory.get(), &info) != 0) return fail_errno(path);
  if (info.st_uid != user || (info.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return fail(path + ": another user can write to it", EPERM);
  return StateDirectory(std::move(directory), path);
}

Result<StateDirectory> StateDirectory::open(const std::string& root, uid_t user, Create create) {
  const UniqueFd directory(::open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return directory ? open(directory, user, create) : fail_errno(root);
}

// A note is the target of a symbolic link, because one system call writes or reads that atomically.
std::string StateDirectory::read_note(const std::string& name) const {
  std::array<char, 256> text{};
  const ssize_t size = ::readlinkat(directory_.get(), name.c_str(), text.data(), text.size());
  return {text.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

Result<void> StateDirectory::write_note(const std::string& name, const std::string& text) const {
  ::unlinkat(directory_.get(), name.c_str(), 0);
  if (::symlinkat(text.c_str(), directory_.get(), name.c_str()) == 0 || errno == EEXIST) return {};
  return fail_errno(fmt::format("{}/{}", path_, name));
}

Result<UniqueFd> StateDirectory::open_lock_file(const std::string& name) const {
  UniqueFd file(
      ::openat(directory_.get(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!file) return fail_errno(fmt::format("{}/{}", path_, name));
  return file;
}

}  // namespace gpunode
