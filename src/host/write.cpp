#include "host/write.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr int kMaxSteps = 128;
constexpr mode_t kDirectoryMode = 0755;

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

}  // namespace

std::string descriptor_path(const UniqueFd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

Result<UniqueFd> make_directories(const Host& root, std::string_view path) {
  int steps_left = kMaxSteps;
  return make_directories_within(root, std::string(path), steps_left);
}

Result<void> replace_file(const Host& root, const std::string& path, std::string_view data,
                          const WriteOptions& options) {
  return make_directories(root, parent_of(path)).and_then([&](const UniqueFd& directory) {
    return replace_file_at(directory, std::string(base_name(path)), path, data, options);
  });
}

Result<void> replace_link(const Host& root, const std::string& path, const std::string& target) {
  const Result<UniqueFd> directory = make_directories(root, parent_of(path));
  if (!directory) return fail(directory.error());
  const std::string name(base_name(path));
  if (::symlinkat(target.c_str(), directory->get(), name.c_str()) == 0) return {};
  if (errno != EEXIST) return fail_errno(path);
  if (read_link_at(directory->get(), name, path).value_or("") == target) return {};
  return replace_entry_at(*directory, name, path, [&](const char* temporary) {
    return ::symlinkat(target.c_str(), directory->get(), temporary) == 0;
  });
}

Result<void> remove_entry(const Host& root, const std::string& path) {
  const Result<UniqueFd> directory = root.open_directory(parent_of(path));
  if (!directory) return directory.error().is_absence() ? Result<void>() : fail(directory.error());
  if (::unlinkat(directory->get(), std::string(base_name(path)).c_str(), 0) == 0 || errno == ENOENT)
    return {};
  return fail_errno(path);
}

}  // namespace gpunode
