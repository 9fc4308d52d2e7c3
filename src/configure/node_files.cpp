#include "configure/node_files.h"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <thread>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/state_directory.h"
#include "host/locks.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kLockTimeout{30};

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
  // A tree without /run is not a running machine, so no other user could hold a lock on its root directory.
  Result<UniqueFd> file =
      host.exists("/run") ? open_state_lock(host, "configure.lock") : host.open_directory("/");
  // Without the lock, carry_out() still refuses a file that has changed since the plan.
  if (!file) return UniqueFd();
  if (!lock_until(*file, Clock::now() + kLockTimeout))
    return fail(fmt::format("another run of gpunode has held its lock for {} s", kLockTimeout.count()),
                EBUSY);
  return file;
}

Result<std::optional<std::string>> read_if_present(const Host& host, const std::string& path) {
  Result<std::string> text = host.read(path);
  if (text) return std::optional(std::move(*text));
  if (text.error().code == ENOENT) return std::nullopt;
  return fail(text.error());
}

std::string real_path(const Host& host, const std::string& path) {
  int links_left = kMaxSymbolicLinks;
  return follow_links(host, clean_path(path), links_left);
}

std::string outside_drop_ins(const std::string& directory) {
  return directory.ends_with(".d") ? parent_of(directory) : directory;
}

Result<void> put_file(const Host& host, const std::string& path, const std::optional<std::string>& text,
                      Readers readers) {
  const std::string target = real_path(host, path);
  if (!text) return remove_entry(host, target);
  const Result<UniqueFd> directory = make_directory(host, parent_of(target), readers);
  if (!directory) return fail(directory.error());
  const WriteOptions options{.mode = readers == Readers::owner ? 0600U : 0644U,
                             .flush = true,
                             .keep_attributes = KeepAttributes::yes};
  // CRI-O parses every file in its drop-in directory, so the temporary file goes in the parent. That fails if
  // the parent is read-only or on another mount.
  if (const std::string outside = outside_drop_ins(parent_of(target)); outside != parent_of(target)) {
    const Result<UniqueFd> staging = host.open_directory(outside);
    if (staging && replace_file_at(*directory, name_of(target), target, *text, options, &*staging)) return {};
  }
  return replace_file_at(*directory, name_of(target), target, *text, options);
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
