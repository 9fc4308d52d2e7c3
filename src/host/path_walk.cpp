#include "host/path_walk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <vector>

#include "base/text.h"

namespace gpunode {
namespace {

constexpr int kMaxLinks = 40;  // as in the kernel

void push_reversed(Strings& pending, std::string_view path) {
  const Views parts = words(path, "/");
  pending.insert(pending.end(), parts.rbegin(), parts.rend());
}

// The directories from the root to where the walk stands. ".." steps back along them, never through the
// kernel.
struct Trail {
  const UniqueFd* root;
  std::vector<UniqueFd> handles;
  Strings names;

  [[nodiscard]] int handle(size_t back = 0) const {
    return handles.size() > back ? handles[handles.size() - 1 - back].get() : root->get();
  }
  void keep(size_t count) {
    handles.resize(count);
    names.resize(count);
  }
};

}  // namespace

Result<std::string> read_link_at(int directory, const std::string& name, std::string_view path) {
  std::array<char, PATH_MAX> target;  // NOLINT(cppcoreguidelines-pro-type-member-init): readlinkat() fills it
  const ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
  if (size < 0) return fail_errno(path);
  return std::string(target.data(), static_cast<size_t>(size));
}

Result<WalkedPath> walk_in_root(const UniqueFd& root, std::string_view path, int flags) {
  Trail trail{.root = &root};
  Strings pending;
  push_reversed(pending, path);
  int links = 0;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == ".." && !trail.names.empty()) trail.keep(trail.names.size() - 1);
    if (name == "." || name == "..") continue;
    UniqueFd next(::openat(trail.handle(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info {};
    if (!next || ::fstat(next.get(), &info) != 0) return fail_errno(path);
    if (!S_ISLNK(info.st_mode)) {
      trail.handles.push_back(std::move(next));
      trail.names.push_back(name);
      continue;
    }
    if (++links > kMaxLinks) return fail_errno(path, ELOOP);
    const Result<std::string> target = read_link_at(trail.handle(), name, path);
    if (!target) return fail(target.error());
    if (target->starts_with('/')) trail.keep(0);
    push_reversed(pending, *target);
  }
  const char* last = trail.names.empty() ? "." : trail.names.back().c_str();
  UniqueFd file(::openat(trail.handle(1), last, flags | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return fail_errno(path);
  return WalkedPath{.file = std::move(file), .real_path = "/" + join(trail.names, "/")};
}

}  // namespace gpunode
