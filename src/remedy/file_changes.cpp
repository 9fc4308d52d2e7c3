#include "remedy/file_changes.h"

#include <sys/statvfs.h>

#include <utility>
#include <variant>
#include <vector>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "configure/node_files.h"
#include "host/write.h"
#include "inject/spec.h"
#include "remedy/drop_ins.h"

namespace gpunode {
namespace {

constexpr size_t kLargestProgram = 512 * kMebibyte;

template <class Item, class Create>
NodeChange create_each(std::string_view noun, const Strings& paths, std::vector<Item> items,
                       const Create& create) {
  if (items.empty()) return {};
  return {.summary = fmt::format("Create {}: {}.", count_of(paths.size(), noun), join_some(paths)),
          .apply = [items = std::move(items), create]() -> Result<void> {
            for (const Item& item : items) {
              if (Result<void> created = create(item); !created) return created;
            }
            return {};
          }};
}

template <class Find, class Create>
Result<NodeChange> create_missing(const NodeAccess& access, std::string_view noun, Find find, Create create) {
  const auto missing = find(access);
  if (!missing) return fail(missing.error());
  Strings paths;
  for (const auto& one : *missing) paths.push_back(one.path);
  return create_each(noun, paths, *missing,
                     [root = access.root, create](const auto& one) { return create(root, one); });
}

Result<NodeChange> find_drop_in_change(const Host& host, const std::string& root) {
  // Links anywhere else would not be found by Docker.
  const std::string on_path = find_program(host, "gpunode");
  if (on_path.empty()) return fail("gpunode is not on the node's PATH: install it there first");
  const std::string own = hook_path_on(host, root);
  const std::string program = real_path(host, on_path) == own ? own : on_path;
  const Result<Strings> missing = missing_drop_ins(host, parent_of(on_path), program);
  if (!missing) return fail(missing.error());
  // A relative link also resolves where the node's files are mounted under another root.
  const std::string target = program == on_path ? "gpunode" : program;
  return create_each("link", *missing, *missing,
                     [&host, target](const std::string& path) { return replace_link(host, path, target); });
}

Result<NodeChange> find_spec_change(const RepairedNode& node, const NodeAccess& access,
                                    const std::string& path, ChangeUse use) {
  const std::string summary = fmt::format("Write the CDI spec {}.", path);
  // The spec can depend on device nodes that an earlier step has yet to create, so a preview has no text.
  const Result<SpecText> spec = use == ChangeUse::preview ? SpecText() : generate_spec_text(access, path);
  if (!spec) return fail(spec.error());
  if (use == ChangeUse::apply && node.host->read(path, spec->text.size()) == spec->text)
    return NodeChange{.summary = summary};
  return NodeChange{.summary = summary, .apply = [&node, root = access.root, path, spec = *spec] {
                      for (const std::string& warning : spec.warnings) node.warn(warning);
                      return write_spec(root, path, spec.text);
                    }};
}

std::string describe_edit(const action::ConfigureRuntime& configure, const std::string& runtime) {
  if (configure.edit == action::RuntimeEdit::undo)
    return fmt::format("Restore the configuration of {}.", runtime);
  if (configure.edit == action::RuntimeEdit::enable_cdi) return fmt::format("Turn CDI on in {}.", runtime);
  return fmt::format("Register the {} handler with {}{}.", configure.handler, runtime,
                     configure.edit == action::RuntimeEdit::set_as_default ? ", as the default" : "");
}

// Without a person to weigh the warnings of `runtime configure`, these two cases are refused.
Result<NodeChange> find_safe_runtime_change(const Host& host, const action::ConfigureRuntime& configure) {
  Result<NodeChange> change = find_runtime_change(host, configure);
  if (!change || !change->apply) return change;
  const Plan plan = change->edit.value_or(Plan());
  if (!plan.engine.pid) return fail(fmt::format("no {} daemon runs on this node", configure.runtime));
  if (!plan.binary.empty() && !plan.binary_is_there)
    return fail(fmt::format("{} is not on the node: install gpunode there first", plan.binary));
  return change;
}

// The directory may not exist yet, so this checks the mount that it would be created on.
bool is_mounted_noexec(const Host& host, const std::string& directory) {
  const Result<UniqueFd> opened = host.open_directory(directory);
  if (!opened) return directory != "/" && is_mounted_noexec(host, parent_of(directory));
  struct statvfs mount {};
  return ::fstatvfs(opened->get(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0;
}

}  // namespace

Result<NodeChange> find_program_change(const Host& host, const action::InstallProgram& install) {
  if (is_mounted_noexec(host, real_path(host, install.directory)))
    return fail(install.directory + ": it is mounted noexec", EACCES);
  Result<std::string> program = read_input("/proc/self/exe", kLargestProgram);
  if (!program) return fail(program.error());
  const std::string path = join_path(install.directory, "gpunode");
  const std::string link = path + "-runtime";
  const bool is_current = !find_program(host, path).empty() && host.read(path, program->size()) == *program;
  if (is_current && host.link_target(link) == std::string("gpunode")) return NodeChange();
  return NodeChange{.summary = fmt::format("Install {}.", path),
                    .apply = [&host, path, link, is_current, program = std::move(*program)] {
                      // A hook that runs meanwhile gets the old program or the new one, whole.
                      const Result<void> copied =
                          is_current
                              ? Result<void>()
                              : replace_file(host, path, program, WriteOptions{.mode = 0755, .flush = true});
                      return copied ? replace_link(host, link, "gpunode") : copied;
                    }};
}

Result<NodeChange> find_runtime_change(const Host& host, const action::ConfigureRuntime& configure,
                                       const std::string& binary) {
  if (!has({"containerd", "crio", "docker"}, configure.runtime))
    return fail(fmt::format("gpunode cannot configure {}", configure.runtime));
  using action::RuntimeEdit;
  const Result<Plan> plan = plan_configuration(
      host, {.runtime = from_name<EngineKind>(configure.runtime).value_or(EngineKind::containerd),
             .config = configure.config,
             .name = configure.handler,
             .binary = binary,
             .adds_handler = configure.edit != RuntimeEdit::enable_cdi,
             .as_default = configure.edit == RuntimeEdit::set_as_default,
             .enables_cdi = configure.edit == RuntimeEdit::enable_cdi,
             .undoes = configure.edit == RuntimeEdit::undo});
  if (!plan) return fail(plan.error());
  if (!plan->changes_anything()) return NodeChange();
  return NodeChange{.summary = describe_edit(configure, plan->engine.label()),
                    .edit = *plan,
                    .apply = [&host, plan = *plan] { return carry_out(host, plan); }};
}

Result<NodeChange> find_file_change(const RepairedNode& node, const Action& action, ChangeUse use) {
  if (const auto* configure = std::get_if<action::ConfigureRuntime>(&action))
    return find_safe_runtime_change(*node.host, *configure);
  const Result<NodeAccess> access = node.access();
  if (!access) return fail(access.error());
  switch (kind_of(action)) {
    case ActionKind::create_device_nodes:
      return create_missing(*access, "device node", missing_device_nodes, create_device_node);
    case ActionKind::create_links:
      return create_missing(*access, "link", missing_char_links, create_char_link);
    case ActionKind::install_drop_ins:
      return find_drop_in_change(*node.host, access->root);
    case ActionKind::write_cdi_spec:
      return find_spec_change(node, *access, target_of(action), use);
    default:
      return fail(fmt::format("{} is not a change to files", kind_of(action)));
  }
}

}  // namespace gpunode
