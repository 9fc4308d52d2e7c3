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

Result<Host> open_without_mounts(const Host& image, const std::string& path) {
  const Result<UniqueFd> root = image.open_directory("/");
  if (!root) return fail(root.error());
  const std::string place = descriptor_path(*root);
  if (::mount(place.c_str(), place.c_str(), nullptr, MS_BIND, nullptr) != 0)
    return fail_errno("cannot mount " + path);
  // Only the path leads to the new mount. Once that is detached, it lasts as long as its descriptor.
  Result<Host> bare = Host::open(path);
  const Result<UniqueFd> top = bare ? bare->open_directory("/") : fail(bare.error());
  if (!top) return fail(top.error());
  const Result<FileInfo> wanted = stat_of(*root, path);
  const Result<FileInfo> found = stat_of(*top, path);
  if (!wanted || !found || !wanted->same_file(*found)) return fail(path + ": it changed meanwhile", EAGAIN);
  if (::umount2(descriptor_path(*top).c_str(), MNT_DETACH) != 0) return fail_errno("cannot unmount " + path);
  return bare;
}

Result<void> bind_into(const Host& image, const Host& writable, const BindMount& mount) {
  const std::string& path = mount.destination;
  const Result<Entry> source = open_entry(AT_FDCWD, mount.source, 0, "the node's " + mount.source);
  if (!source) return fail(source.error());
  // A privileged container has every device already, and Enroot's has the node's whole /dev.
  if (const Result<FileInfo> there = image.stat(path); there && is_same_device(*there, source->info))
    return {};
  const Result<Entry> made =
      make_directories(writable, parent_of(path)).and_then([&](const UniqueFd& directory) {
        return is_kernel_interface(directory) ? fail(path + ": leads into the kernel's own files")
                                              : make_mount_point(directory, path, source->info);
      });
  if (!made) return fail(made.error());
  const Result<UniqueFd> directory = image.open_directory(parent_of(path));
  const Result<Entry> point =
      directory ? open_entry(directory->get(), std::string(base_name(path)), O_NOFOLLOW, path)
                : fail(directory.error());
  if (!point || S_ISLNK(point->info.mode) || is_kernel_interface(*directory))
    return fail(path + ": one of the container's own mounts covers it", EXDEV);
  if (::mount(descriptor_path(source->handle).c_str(), descriptor_path(point->handle).c_str(), nullptr,
              MS_BIND | MS_REC, nullptr) != 0)
    return fail_errno(fmt::format("cannot mount {} on {}", mount.source, mount.destination));
  return restrict_mount(*directory, mount, source->info);
}

}  // namespace gpunode
