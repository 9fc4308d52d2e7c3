#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "inject/hook/cuda_compat.h"
#include "inject/hook/hook.h"

namespace gpunode {
namespace {

constexpr std::string_view kInject = "inject";
constexpr std::string_view kSeparator = "::";

struct KnownHook {
  std::string_view name, flags;
};
constexpr std::array kHooks = {
    KnownHook{kInject, "--library --link --host-driver-version --skip"},
    KnownHook{"create-symlinks", "--link"},
    KnownHook{"update-ldcache", "--folder --ldconfig-path"},
    KnownHook{"enable-cuda-compat", "--host-driver-version --host-cuda-version --cuda-compat-container-root"},
    KnownHook{"disable-device-node-modification", ""},
    KnownHook{"update-application-profile", ""},
    KnownHook{"chmod", "--path --mode"},
    KnownHook{"noop", ""},
};

HookPlan plan_of(std::string_view name) {
  const bool all = name == kInject;
  HookPlan plan{.updates_loader = all || name == "update-ldcache",
                .forbids_new_nodes = all || name == "disable-device-node-modification",
                .limits_graphics = all || name == "update-application-profile"};
  if (all || name == "enable-cuda-compat") plan.compat = {.directory = std::string(kCompatDirectory)};
  return plan;
}

// Paths are written to the loader's configuration, where a line break would start another entry.
Result<std::string> checked_path(std::string_view path) {
  if (!path.starts_with('/') || contains(path, "\n") || clean_path(path) == "/")
    return fail("expected an absolute path on one line");
  return clean_path(path);
}

Result<void> take_pair(HookPlan& plan, std::string_view flag, std::string_view value) {
  const auto [name, place] = cut(value, kSeparator);
  const bool is_link = flag == "--link";
  if (name.empty() || place.empty() || (!is_link && contains(name, "/")))
    return fail(is_link ? "expected TARGET::PATH" : "expected SONAME::PATH");
  const Result<std::string> path = checked_path(place);
  if (!path) return fail(path.error());
  if (is_link) plan.links.push_back({.path = *path, .target = std::string(name)});
  if (!is_link) plan.libraries.push_back({.soname = std::string(name), .path = *path});
  return {};
}

Result<void> take_path(HookPlan& plan, std::string_view flag, std::string_view value) {
  const Result<std::string> path = checked_path(value);
  if (!path) return fail(path.error());
  if (flag == "--folder") plan.directories.push_back(*path);
  if (flag == "--path") plan.device_directories.push_back(*path);
  if (flag == "--container-spec") plan.config_path = *path;
  if (flag == "--cuda-compat-container-root" && plan.compat) plan.compat->directory = *path;
  return {};
}

Result<void> take_skipped(HookPlan& plan, std::string_view step) {
  if (step == "update-ldcache") {
    plan.updates_loader = false;
  } else if (step == "disable-device-node-modification") {
    plan.forbids_new_nodes = false;
  } else if (step == "update-application-profile") {
    plan.limits_graphics = false;
  } else {
    return fail("no such step");
  }
  return {};
}

Result<void> take(HookPlan& plan, std::string_view flag, std::string_view value) {
  if (flag == "--link" || flag == "--library") return take_pair(plan, flag, value);
  if (flag == "--skip") return take_skipped(plan, value);
  if (flag == "--ldconfig-path" || flag == "--host-cuda-version") return {};
  if (flag == "--host-driver-version") {
    if (plan.compat) plan.compat->driver_version = value;
    return {};
  }
  if (flag != "--mode") return take_path(plan, flag, value);
  const std::optional<uint64_t> mode = to_unsigned(value, 8);
  if (!mode || *mode > 0777) return fail("expected an octal mode up to 777");
  plan.device_directory_mode = static_cast<mode_t>(*mode);
  return {};
}

}  // namespace

Result<HookPlan> parse_hook(const Strings& words) {
  if (words.empty()) return fail("no hook is named");
  const auto* known = std::ranges::find(kHooks, words.front(), &KnownHook::name);
  if (known == kHooks.end()) return fail(fmt::format("there is no hook '{}'", words.front()), ENOSYS);
  const Strings flags = owned(gpunode::words(known->flags));
  HookPlan plan = plan_of(known->name);
  for (size_t at = 1; at < words.size(); ++at) {
    auto [flag, value] = cut(words[at], "=");
    if (!has(flags, flag) && flag != "--container-spec")
      return fail(fmt::format("{} has no option '{}'", known->name, flag));
    if (flag.size() == words[at].size()) {
      if (++at == words.size()) return fail(fmt::format("{} needs a value", flag));
      value = words[at];
    }
    if (const Result<void> taken = take(plan, flag, value); !taken)
      return fail(fmt::format("{} '{}': {}", flag, value, taken.error().message));
  }
  return plan;
}

Strings inject_hook_words(const HookPlan& plan) {
  Strings words = {std::string(kInject)};
  if (plan.compat && !plan.compat->driver_version.empty())
    words.push_back("--host-driver-version=" + plan.compat->driver_version);
  if (!plan.updates_loader) words.emplace_back("--skip=update-ldcache");
  if (!plan.forbids_new_nodes) words.emplace_back("--skip=disable-device-node-modification");
  if (!plan.limits_graphics) words.emplace_back("--skip=update-application-profile");
  for (const HookPlan::Library& library : plan.libraries)
    words.push_back(fmt::format("--library={}{}{}", library.soname, kSeparator, library.path));
  for (const Link& link : plan.links)
    words.push_back(fmt::format("--link={}{}{}", link.target, kSeparator, link.path));
  return words;
}

}  // namespace gpunode
