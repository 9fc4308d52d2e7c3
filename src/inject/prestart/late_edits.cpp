#include "inject/prestart/late_edits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <climits>

#include "base/format.h"
#include "inject/hook/hook.h"
#include "inject/prestart/bind_mount.h"
#include "inject/prestart/device_grant.h"

namespace gpunode {
namespace {

struct LateWork {
  DeviceNodes devices;
  std::vector<BindMount> mounts;
  std::vector<HookPlan> hooks;
};

unsigned long mount_flags(const Strings& options) {
  const auto flag = [&](std::string_view option, unsigned long bit) {
    return has(options, option) ? bit : 0;
  };
  return flag("ro", MS_RDONLY) | flag("nosuid", MS_NOSUID) | flag("nodev", MS_NODEV) |
         flag("noexec", MS_NOEXEC);
}

Result<void> add_late_work(const Host& host, const Tree& edits, LateWork& work) {
  for (const Tree& node : edits["deviceNodes"].items()) {
    const std::string& source = node[node["hostPath"].is_text() ? "hostPath" : "path"].text();
    const Result<FileInfo> info = host.stat(source);
    if (!info) return fail(info.error());
    if (!info->is_character_device()) return fail(source + ": not a device");
    work.devices.push_back(
        {.path = source, .major_number = info->device_major, .minor_number = info->device_minor});
    // The device is bind-mounted, because a node created in a user namespace's /dev cannot be opened.
    work.mounts.push_back({.source = source, .destination = node["path"].text(), .flags = MS_NOSUID});
  }
  for (const Tree& mount : edits["mounts"].items()) {
    work.mounts.push_back({.source = mount["hostPath"].text(),
                           .destination = mount["containerPath"].text(),
                           .flags = mount_flags(mount["options"].texts())});
  }
  for (const Tree& hook : edits["hooks"].items()) {
    const Strings words = hook["args"].texts();
    if (words.size() < 3 || words[0] != "gpunode") return fail(hook["path"].text() + ": not gpunode's hook");
    Result<HookPlan> plan = parse_hook({words.begin() + 2, words.end()});
    if (!plan) return fail(plan.error());
    work.hooks.push_back(std::move(*plan));
  }
  return {};
}

// The descriptor is not open if this process is already in that namespace.
Result<UniqueFd> open_other_namespace(int pid, const std::string& kind) {
  const std::string path = proc_path(pid, "ns/" + kind);
  UniqueFd theirs(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const Result<FileInfo> info = theirs ? stat_of(theirs, path) : fail_errno(path);
  if (!info) return fail(info.error());
  struct stat own {};
  if (::stat(("/proc/self/ns/" + kind).c_str(), &own) != 0) return fail_errno("/proc/self/ns/" + kind);
  return own.st_ino == info->inode ? UniqueFd() : std::move(theirs);
}

// With remapped users, only the container's own root can make files in its /dev.
Result<Host> enter_container(const Tree& state, const UniqueFd& mounts, const UniqueFd& users) {
  if (::setns(mounts.get(), CLONE_NEWNS) != 0) return fail_errno("cannot enter the container's mounts");
  Result<Host> image = open_container_root(state);
  if (image && users &&
      (::setns(users.get(), CLONE_NEWUSER) != 0 || ::setresgid(0, 0, 0) != 0 || ::setresuid(0, 0, 0) != 0))
    return fail_errno("cannot become the container's root user");
  return image;
}

Result<Strings> work_inside(const Host& image, const LateWork& work) {
  ::umask(022);
  for (const BindMount& mount : work.mounts) {
    if (const Result<void> bound = bind_into(image, mount); !bound) return fail(bound.error());
  }
  Strings warnings;
  for (const HookPlan& plan : work.hooks) {
    Result<Strings> done = run_hook(image, plan);
    if (!done) return done;
    warnings.insert(warnings.end(), done->begin(), done->end());
  }
  return warnings;
}

}  // namespace

Result<Strings> apply_edits_late(const Host& host, const Tree& state, const Tree::List& edits) {
  const int64_t number = state["pid"].integer().value_or(0);
  if (number <= 0 || number > INT_MAX) return fail("the container's state names no process");
  const auto pid = static_cast<int>(number);
  const Result<UniqueFd> mounts = open_other_namespace(pid, "mnt");
  if (!mounts) return fail(mounts.error());
  if (!*mounts) return fail("the container has no mount namespace of its own");
  const Result<UniqueFd> users = open_other_namespace(pid, "user");
  // A kernel can be built without them.
  if (!users && users.error().code != ENOENT) return fail(users.error());

  LateWork work;
  for (const Tree& one : edits) {
    if (const Result<void> added = add_late_work(host, one, work); !added) return fail(added.error());
  }
  if (const Result<void> allowed = allow_devices(host, pid, work.devices); !allowed)
    return fail(allowed.error());
  const UniqueFd none;
  const Result<Host> image = enter_container(state, *mounts, users ? *users : none);
  if (!image) return fail(image.error());
  return work_inside(*image, work).map_error([](const Error& error) {
    return Error{.code = error.code, .message = "in the container, " + error.message};
  });
}

}  // namespace gpunode
