#include "inject/edits.h"

#include "inject/hook/hook.h"

namespace gpunode {
namespace {

constexpr int kHookTimeoutSeconds = 60;

HookPlan plan_hook(const Inventory& inventory, const EditChoices& choices) {
  const auto is_on = [&](std::string_view step) { return !has(choices.disabled_hooks, step); };
  HookPlan plan{.updates_loader = is_on("update-ldcache"),
                .forbids_new_nodes = is_on("disable-device-node-modification")};
  if (inventory.takes_compat && (choices.wanted & kCompute) != 0 && is_on("enable-cuda-compat"))
    plan.compat = {.driver_version = inventory.driver_version};
  for (const DriverPart& part : inventory.parts) {
    if ((part.serves & choices.wanted) == 0) continue;
    if (!part.soname.empty()) plan.libraries.push_back({.soname = part.soname, .path = part.container_path});
    if (is_on("create-symlinks"))
      plan.links.insert(plan.links.end(), part.aliases.begin(), part.aliases.end());
    plan.limits_graphics |= part.soname.starts_with("libEGL_nvidia.") && is_on("update-application-profile");
  }
  return plan;
}

Tree hook_edit(const Inventory& inventory, const EditChoices& choices) {
  Strings arguments = inject_hook_words(plan_hook(inventory, choices));
  arguments.insert(arguments.begin(), {"gpunode", "hook"});
  // Given no environment, runc up to 1.2 passes on the container's, LD_PRELOAD included.
  return Tree::object({{"hookName", "createContainer"},
                       {"path", choices.hook_path},
                       {"args", arguments},
                       {"env", Strings{"LC_ALL=C"}},
                       {"timeout", kHookTimeoutSeconds}});
}

}  // namespace

Tree device_edits(const DeviceFiles& files, Capabilities wanted) {
  Tree edits = Tree::object();
  for (const DeviceFile& file : files) {
    if ((file.serves & wanted) == 0) continue;
    Tree& node = edits.at("deviceNodes").push(Tree::object({{"path", file.path}}));
    if (file.host_path != file.path) node.append("hostPath", file.host_path);
  }
  return edits;
}

Tree mount_edit(const DriverPart& part) {
  // A read-only socket cannot be passed on to a nested container.
  const Strings options = {part.is_socket ? "noexec" : "ro", "nosuid", "nodev", "rbind", "rprivate"};
  return Tree::object(
      {{"hostPath", part.host_path}, {"containerPath", part.container_path}, {"options", options}});
}

Tree driver_edits(const Inventory& inventory, const EditChoices& choices) {
  Tree edits = device_edits(inventory.control_files, choices.wanted);
  if (!has(choices.disabled_hooks, "all")) edits.at("hooks").push(hook_edit(inventory, choices));
  for (const DriverPart& part : inventory.parts) {
    if ((part.serves & choices.wanted) != 0) edits.at("mounts").push(mount_edit(part));
  }
  return edits;
}

}  // namespace gpunode
