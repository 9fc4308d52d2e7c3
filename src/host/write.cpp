#include "host/write.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "host/path_walk.h"

namespace gpunode {
namespace {

constexpr int kMaxSteps = 128;
constexpr mode_t kDirectoryMode = 0755;
constexpr mode_t kFileMode = 0644;

std::string fresh_name() {
  auto number = static_cast<uint64_t>(::getpid());
  // If this fails the name is guessable, and O_EXCL still keeps it from being abused.
  std::ignore = ::getrandom(&number, sizeof number, GRND_NONBLOCK);
  return fmt::format(".gpunode-{:016x}", number);
}

Result<UniqueFd> make_directories_within(const Host& root, const std::string& path, int& steps_left) {
  Result<UniqueFd> directory = root.open_directory(path);
  if (directory || directory.error().code != ENOENT) return directory;
  if (--steps_left < 0) return fail_errno(path, ELOOP);
  const Result<UniqueFd> parent = make_directories_within(root, parent_of(path), steps_left);
  if (!parent) return fail(parent.error());
  const std::string name(base_name(path));
  if (const Result<std::string> target = read_link_at(parent->get(), name, path)) {
    const std::string from = root.resolve(parent_of(path)).value_or("/");
    return make_directories_within(root, absolute_from(from, *target), steps_left);
  }
  if (::mkdirat(parent->get(), name.c_str(), kDirectoryMode) != 0 && errno != EEXIST) return fail_errno(path);
  return root.open_directory(path);
}

Result<void> move_into_place(const UniqueFd& directory, const std::string& temporary,
                             const std::string& path) {
  if (::renameat(directory.get(), temporary.c_str(), directory.get(), std::string(base_name(path)).c_str()) ==
      0)
    return {};
  const int error = errno;
  ::unlinkat(directory.get(), temporary.c_str(), 0);
  return fail_errno(path, error);
}

}  // namespace

std::string descriptor_path(const UniqueFd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

Result<UniqueFd> make_directories(const Host& root, std::string_view path) {
  int steps_left = kMaxSteps;
  return make_directories_within(root, std::string(path), steps_left);
}

Result<NewFile> create_file_in(const UniqueFd& directory, std::string_view path, std::string_view data) {
  NewFile made{.name = fresh_name()};
  made.file = UniqueFd(::openat(directory.get(), made.name.c_str(),
                                O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!made.file) return fail_errno(path);
  Result<void> written = write_all(made.file.get(), path, data);
  if (written && ::fchmod(made.file.get(), kFileMode) != 0) written = fail_errno(path);
  if (written) return made;
  ::unlinkat(directory.get(), made.name.c_str(), 0);
  return fail(written.error());
}

Result<void> replace_file(const Host& root, const std::string& path, std::string_view data, Flush flush) {
  const Result<UniqueFd> directory = make_directories(root, parent_of(path));
  if (!directory) return fail(directory.error());
  const Result<NewFile> made = create_file_in(*directory, path, data);
  if (!made) return fail(made.error());
  if (flush == Flush::to_disk && ::fsync(made->file.get()) != 0) {
    const int error = errno;
    ::unlinkat(directory->get(), made->name.c_str(), 0);
    return fail_errno(path, error);
  }
  return move_into_place(*directory, made->name, path);
}

Result<void> replace_link(const Host& root, const std::string& path, const std::string& target) {
  const Result<UniqueFd> directory = make_directories(root, parent_of(path));
  if (!directory) return fail(directory.error());
  const std::string name(base_name(path));
  if (::symlinkat(target.c_str(), directory->get(), name.c_str()) == 0) return {};
  if (errno != EEXIST) return fail_errno(path);
  if (read_link_at(directory->get(), name, path).value_or("") == target) return {};
  const std::string temporary = fresh_name();
  if (::symlinkat(target.c_str(), directory->get(), temporary.c_str()) != 0) return fail_errno(path);
  return move_into_place(*directory, temporary, path);
}

Result<void> remove_entry(const Host& root, const std::string& path) {
  const Result<UniqueFd> directory = root.open_directory(parent_of(path));
  if (!directory) return directory.error().is_absence() ? Result<void>() : fail(directory.error());
  if (::unlinkat(directory->get(), std::string(base_name(path)).c_str(), 0) == 0 || errno == ENOENT)
    return {};
  return fail_errno(path);
}

}  // namespace gpunode
