#include "inject/hook/hook.h"

#include <algorithm>

#include "base/path.h"
#include "inject/hook/confinement.h"
#include "inject/hook/cuda_compat.h"
#include "inject/hook/loader_setup.h"
#include "inject/hook/watchdog.h"

namespace gpunode {
namespace {

std::string soname_path(const HookPlan::Library& library) {
  return join_path(parent_of(library.path), library.soname);
}

std::vector<Link> links_of(const HookPlan& plan) {
  std::vector<Link> links;
  for (const HookPlan::Library& library : plan.libraries) {
    if (library.soname != base_name(library.path))
      links.push_back({.path = soname_path(library), .target = std::string(base_name(library.path))});
  }
  links.insert(links.end(), plan.links.begin(), plan.links.end());
  return links;
}

Result<std::vector<CacheEntry>> cache_entries(const Host& image, const HookPlan& plan) {
  std::vector<CacheEntry> entries;
  entries.reserve(plan.libraries.size() + plan.links.size());
  for (const HookPlan::Library& library : plan.libraries)
    entries.push_back({.name = library.soname, .path = soname_path(library)});
  // Other names for those libraries, such as libcuda.so.
  for (const Link& link : plan.links) {
    const std::string target = join_path(parent_of(link.path), link.target);
    const auto is_target = [&](const HookPlan::Library& library) {
      return library.path == target || soname_path(library) == target;
    };
    if (std::ranges::any_of(plan.libraries, is_target))
      entries.push_back({.name = std::string(base_name(link.path)), .path = link.path});
  }
  for (const std::string& directory : plan.directories) {
    const Result<std::vector<CacheEntry>> found = link_and_index(image, directory);
    if (!found) return found;
    entries.insert(entries.end(), found->begin(), found->end());
  }
  return entries;
}

Result<void> decide_on_compat(const Host& image, const HookPlan::Compat& compat) {
  return choose_compat_directory(
      image, has_usable_compat(image, compat.directory, compat.driver_version) ? compat.directory : "");
}

Result<void> make_driver_loadable(const Host& image, const HookPlan& plan, Strings& warnings) {
  Result<void> done = make_links(image, links_of(plan));
  if (done && plan.compat) done = decide_on_compat(image, *plan.compat);
  if (!done || !plan.updates_loader) return done;
  return cache_entries(image, plan).and_then([&](std::vector<CacheEntry> entries) {
    return set_up_loader(image, std::move(entries), warnings);
  });
}

}  // namespace

Result<Strings> run_hook(const Host& image, const HookPlan& plan) {
  const Watchdog watchdog;
  Strings warnings;
  Result<void> done = make_driver_loadable(image, plan, warnings);
  for (const std::string& directory : plan.device_directories) {
    if (done) done = open_up_device_directory(image, directory, plan.device_directory_mode);
  }
  if (!done) return fail(done.error());
  // The device cgroup denies access to the other GPUs. These steps only hide them, so a failure is a warning.
  const auto note = [&](const Error& error) { warnings.push_back(error.message); };
  if (plan.forbids_new_nodes) forbid_new_device_nodes(image).map_error(note);
  if (plan.limits_graphics) limit_graphics_to_own_gpus(image).map_error(note);
  if (plan.limits_graphics) link_drm_nodes_by_path(image).map_error(note);
  return warnings;
}

}  // namespace gpunode
