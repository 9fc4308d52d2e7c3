#include "inject/prestart/late_edits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <climits>

#include "base/format.h"
#include "inject/hook/confinement.h"
#include "inject/hook/hook.h"
#include "inject/hook/watchdog.h"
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

Result<LateWork> read_late_work(const Host& host, const Tree::List& edits) {
  LateWork work;
  for (const Tree& one : edits) {
    if (const Result<void> added = add_late_work(host, one, work); !added) return fail(added.error());
  }
  return work;
}

// Whether /dev is one that was made for the container, and not some directory of the node.
bool has_own_devices(const Host& image) {
  const Result<Host> devices = image.enter("/dev");
  return devices && devices->stat("/null").value_or(FileInfo()).is_character_device() &&
         !shares_devices(image);
}

Result<void> bind_all(const Host& image, const Host& writable, const LateWork& work, Strings& warnings) {
  const Watchdog watchdog;
  const Host& devices = has_own_devices(image) ? image : writable;
  const bool is_nodes_dev = shares_devices(image);
  for (const BindMount& mount : work.mounts) {
    const bool is_device = mount.destination.starts_with("/dev/");
    if (is_device && is_nodes_dev) {
      if (!image.exists(mount.destination)) warnings.push_back("the node's /dev lacks " + mount.destination);
      continue;
    }
    const Result<void> bound = bind_into(image, is_device ? devices : writable, mount);
    // Programs work without the daemons' sockets.
    if (!bound && (mount.flags & MS_NOEXEC) == 0) return bound;
    if (!bound) warnings.push_back(bound.error().message);
  }
  return {};
}

Result<Strings> work_inside(const Host& image, const Host& writable, const LateWork& work) {
  ::umask(022);
  Strings warnings;
  Result<void> done = bind_all(image, writable, work, warnings);
  for (HookPlan plan : work.hooks) {
    if (!done) break;
    // These two look at the container's /dev.
    const bool hides_gpus = &image == &writable && !shares_devices(image);
    plan.forbids_new_nodes &= hides_gpus;
    plan.limits_graphics &= hides_gpus;
    done = run_hook(writable, plan).map([&](const Strings& more) {
      warnings.insert(warnings.end(), more.begin(), more.end());
    });
  }
  if (done) return warnings;
  return fail("in the container, " + done.error().message, done.error().code);
}

}  // namespace

Result<Strings> apply_edits_late(const Host& host, const Tree& state, const Tree::List& edits,
                                 Cgroups cgroups) {
  const int64_t number = state["pid"].integer().value_or(0);
  if (number <= 0 || number > INT_MAX) return fail("the container's state names no process");
  const auto pid = static_cast<int>(number);
  const Result<UniqueFd> mounts = open_other_namespace(pid, "mnt");
  if (!mounts) return fail(mounts.error());
  if (!*mounts) return fail("the container has no mount namespace of its own");
  const Result<UniqueFd> users = open_other_namespace(pid, "user");
  // A kernel can be built without them.
  if (!users && users.error().code != ENOENT) return fail(users.error());

  const Result<LateWork> work = read_late_work(host, edits);
  if (!work) return fail(work.error());
  if (cgroups == Cgroups::edited) {
    if (const Result<void> allowed = allow_devices(host, pid, work->devices); !allowed)
      return fail(allowed.error());
  }
  const UniqueFd none;
  const Result<Host> image = enter_container(state, *mounts, users ? *users : none);
  if (!image) return fail(image.error());
  return work_inside(*image, *image, *work);
}

Result<Strings> apply_edits_here(const Host& host, const std::string& root, const Tree::List& edits) {
  const Result<LateWork> work = read_late_work(host, edits);
  const Result<Host> image = work ? open_image(root) : fail(work.error());
  if (!image) return fail(image.error());
  if (!is_real_root(host)) return work_inside(*image, *image, *work);
  // A setuid Apptainer has mounted whatever directories of the node its user asked for.
  return open_without_mounts(*image, root).and_then([&](const Host& bare) {
    return work_inside(*image, bare, *work);
  });
}

}  // namespace gpunode
