#include "base/output_path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

bool may_follow(const struct stat& link) {
  if (::geteuid() != 0 || link.st_uid == 0) return true;
  // In a user namespace the machine's root user has another id, which is the owner of "/".
  struct stat top {};
  return ::stat("/", &top) == 0 && top.st_uid == link.st_uid;
}

// A link there, such as /proc/self/fd/1, may lead to something that has no path. Only the kernel can follow
// it.
bool is_on_procfs(const UniqueFd& file) {
  struct statfs info {};
  return ::fstatfs(file.get(), &info) == 0 && info.f_type == PROC_SUPER_MAGIC;
}

class OutputWalk {
 public:
  OutputWalk(const std::string& path, MakeParents make_parents) : path_(&path), make_parents_(make_parents) {}

  Result<OutputPlace> run() {
    if (!path_->starts_with('/')) directory_ = UniqueFd(::open(".", O_PATH | O_DIRECTORY | O_CLOEXEC));
    push(*path_);
    while (!pending_.empty()) {
      std::string name = std::move(pending_.back());
      pending_.pop_back();
      if (!pending_.empty() && enter(name)) continue;
      const UniqueFd entry(::openat(directory_.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
      struct stat info {};
      const bool exists = entry && ::fstat(entry.get(), &info) == 0;
      if (!exists || !S_ISLNK(info.st_mode)) return end_at(std::move(name), exists ? &info : nullptr);
      if (!may_follow(info)) {
        return fail(fmt::format("{}: '{}' is a link that user {} owns, and root does not write through it",
                                *path_, name, info.st_uid),
                    EACCES);
      }
      if (pending_.empty() && is_on_procfs(entry)) return open_stream(name, O_APPEND);
      if (const Result<void> followed = follow(entry, name); !followed) return fail(followed.error());
    }
    return fail_errno(*path_, ENOENT);
  }

 private:
  // For an entry that is neither a link nor a directory to enter. `info` is null, with errno set, if it has
  // none.
  Result<OutputPlace> end_at(std::string name, const struct stat* info) {
    if (!pending_.empty()) return fail_errno(*path_, info != nullptr ? ENOTDIR : enter_error_);
    if (info != nullptr ? S_ISREG(info->st_mode) : errno == ENOENT)
      return OutputPlace{.directory = std::move(directory_), .name = std::move(name)};
    if (info == nullptr) return fail_errno(*path_);
    return open_special_file(name, *info);
  }

  void push(std::string_view path) {
    if (path.starts_with('/')) directory_ = UniqueFd(::open("/", O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (path.ends_with('/')) pending_.emplace_back(".");
    const Views parts = words(path, "/");
    pending_.insert(pending_.end(), parts.rbegin(), parts.rend());
  }

  // O_DIRECTORY also makes the kernel mount an automount point.
  bool enter(const std::string& name, int flags = O_NOFOLLOW) {
    const auto open = [&] {
      return UniqueFd(::openat(directory_.get(), name.c_str(), flags | O_PATH | O_DIRECTORY | O_CLOEXEC));
    };
    UniqueFd next = open();
    if (!next && errno == ENOENT && make_parents_ == MakeParents::yes &&
        (::mkdirat(directory_.get(), name.c_str(), 0777) == 0 || errno == EEXIST))
      next = open();
    enter_error_ = errno;
    if (!next) return false;
    directory_ = std::move(next);
    return true;
  }

  Result<void> follow(const UniqueFd& link, const std::string& name) {
    if (++links_ > kMaxSymbolicLinks) return fail_errno(*path_, ELOOP);
    if (is_on_procfs(link)) return enter(name, 0) ? Result<void>() : fail_errno(*path_, enter_error_);
    return read_link_at(link.get(), "", *path_).map([&](const std::string& target) { push(target); });
  }

  [[nodiscard]] Result<OutputPlace> open_stream(const std::string& name, int flags) const {
    UniqueFd stream(::openat(directory_.get(), name.c_str(), flags | O_WRONLY | O_NOCTTY | O_CLOEXEC));
    if (!stream) return fail_errno(*path_);
    return OutputPlace{.stream = std::move(stream)};
  }

  [[nodiscard]] Result<OutputPlace> open_special_file(const std::string& name,
                                                      const struct stat& seen) const {
    Result<OutputPlace> place = open_stream(name, O_NOFOLLOW);
    struct stat opened {};
    if (place && (::fstat(place->stream.get(), &opened) != 0 || opened.st_dev != seen.st_dev ||
                  opened.st_ino != seen.st_ino))
      return fail(*path_ + ": it was replaced while it was being opened", EAGAIN);
    return place;
  }

  const std::string* path_;
  MakeParents make_parents_;
  UniqueFd directory_;
  Strings pending_;  // the components still to open, in reverse order
  int links_ = 0;
  int enter_error_ = 0;
};

}  // namespace

Result<OutputPlace> open_output_path(const std::string& path, MakeParents make_parents) {
  return OutputWalk(path, make_parents).run();
}

}  // namespace gpunode
