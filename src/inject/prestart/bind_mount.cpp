#include "inject/prestart/bind_mount.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/format.h"
#include "base/path.h"
#include "host/write.h"

namespace gpunode {
namespace {

struct Entry {
  UniqueFd handle;
  FileInfo info;
};

Result<Entry> open_entry(int directory, const std::string& name, int flags, std::string_view path) {
  UniqueFd handle(::openat(directory, name.c_str(), O_PATH | O_CLOEXEC | flags));
  if (!handle) return fail_errno(path);
  return stat_of(handle, path).map([&](const FileInfo& info) { return Entry{std::move(handle), info}; });
}

// A link is replaced, not followed, so that the image cannot choose what the mount covers.
Result<Entry> make_mount_point(const UniqueFd& directory, const std::string& path, const FileInfo& source) {
  const std::string name(base_name(path));
  Result<Entry> point = open_entry(directory.get(), name, O_NOFOLLOW, path);
  if (point && !S_ISLNK(point->info.mode)) return point;
  if (point && ::unlinkat(directory.get(), name.c_str(), 0) != 0) return fail_errno(path);
  const int made = source.is_directory() ? ::mkdirat(directory.get(), name.c_str(), 0755)
                                         : ::mknodat(directory.get(), name.c_str(), S_IFREG | 0644, 0);
  if (made != 0) return fail_errno(path);
  point = open_entry(directory.get(), name, O_NOFOLLOW, path);
  if (point && S_ISLNK(point->info.mode)) return fail(path + ": it changed meanwhile", EAGAIN);
  return point;
}

// A bind mount takes its flags only from a second call, on the new mount.
Result<void> restrict_mount(const UniqueFd& directory, const BindMount& mount, const FileInfo& source) {
  const std::string& path = mount.destination;
  const Result<Entry> mounted = open_entry(directory.get(), std::string(base_name(path)), O_NOFOLLOW, path);
  if (!mounted) return fail(mounted.error());
  if (!mounted->info.same_file(source)) return fail(path + ": it changed meanwhile", EAGAIN);
  struct statvfs now {};
  if (::fstatvfs(mounted->handle.get(), &now) != 0) return fail_errno(path);
  // A user namespace may not drop these flags. Each ST_ flag has the same value as its MS_ flag.
  const unsigned long kept = now.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
  if (::mount(nullptr, descriptor_path(mounted->handle).c_str(), nullptr,
              MS_REMOUNT | MS_BIND | kept | mount.flags, nullptr) != 0)
    return fail_errno(fmt::format("cannot restrict the mount on {}", path));
  return {};
}

bool is_same_device(const FileInfo& one, const FileInfo& other) {
  return one.is_character_device() && other.is_character_device() && one.device_major == other.device_major &&
         one.device_minor == other.device_minor;
}

}  // namespace

Result<void> bind_into(const Host& image, const BindMount& mount) {
  const Result<Entry> source = open_entry(AT_FDCWD, mount.source, 0, "the node's " + mount.source);
  if (!source) return fail(source.error());
  const Result<UniqueFd> directory = make_directories(image, parent_of(mount.destination));
  if (!directory) return fail(directory.error());
  if (is_kernel_interface(*directory)) return fail(mount.destination + ": leads into the kernel's own files");
  const Result<Entry> point = make_mount_point(*directory, mount.destination, source->info);
  if (!point) return fail(point.error());
  // A privileged container has every device already.
  if (is_same_device(point->info, source->info)) return {};
  if (::mount(descriptor_path(source->handle).c_str(), descriptor_path(point->handle).c_str(), nullptr,
              MS_BIND | MS_REC, nullptr) != 0)
    return fail_errno(fmt::format("cannot mount {} on {}", mount.source, mount.destination));
  return restrict_mount(*directory, mount, source->info);
}

}  // namespace gpunode
