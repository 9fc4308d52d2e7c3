#include "host/path_walk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>
#include <vector>

#include "base/file.h"
#include "base/text.h"

namespace gpunode {
namespace {

void push_reversed(Strings& pending, std::string_view path) {
  const Views parts = words(path, "/");
  pending.insert(pending.end(), parts.rbegin(), parts.rend());
}

// The directories from the root to the current one. ".." drops the last of them, because asking the kernel
// for the parent could lead out of the root.
struct DirectoryStack {
  const UniqueFd* root;
  std::vector<UniqueFd> handles;
  Strings names;

  [[nodiscard]] int handle(size_t back = 0) const {
    return handles.size() > back ? handles[handles.size() - 1 - back].get() : root->get();
  }
  void truncate(size_t count) {
    handles.resize(count);
    names.resize(count);
  }
};

}  // namespace

Result<WalkedPath> walk_in_root(const UniqueFd& root, std::string_view path, int flags) {
  DirectoryStack stack{.root = &root};
  Strings pending;
  push_reversed(pending, path);
  int links = 0;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == ".." && !stack.names.empty()) stack.truncate(stack.names.size() - 1);
    if (name == "." || name == "..") continue;
    UniqueFd next(::openat(stack.handle(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info {};
    if (!next || ::fstat(next.get(), &info) != 0) return fail_errno(path);
    if (!S_ISLNK(info.st_mode)) {
      stack.handles.push_back(std::move(next));
      stack.names.push_back(name);
      continue;
    }
    if (++links > kMaxSymbolicLinks) return fail_errno(path, ELOOP);
    const Result<std::string> target = read_link_at(stack.handle(), name, path);
    if (!target) return fail(target.error());
    if (target->starts_with('/')) stack.truncate(0);
    push_reversed(pending, *target);
  }
  const char* last = stack.names.empty() ? "." : stack.names.back().c_str();
  UniqueFd file(::openat(stack.handle(1), last, flags | O_NOFOLLOW | O_CLOEXEC));
  if (!file) return fail_errno(path);
  return WalkedPath{.file = std::move(file), .real_path = "/" + join(stack.names, "/")};
}

}  // namespace gpunode
