#include "cli/cdi_command.h"

#include <memory>

#include "base/format.h"
#include "cli/cdi_node.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "inject/spec_files.h"

namespace gpunode {
namespace {

struct ListOptions {
  NodeOptions node;
  Strings directories;
  bool json = false;
};

int run_list(const ListOptions& options) {
  const Result<Host> host = open_root(options.node.root);
  if (!host) return print_error(host.error().message, kExitUsage);
  const CdiDevices found = read_cdi_devices(*host, options.directories);
  const int code = found.problems.empty() ? kExitFine : kExitProblem;
  std::string text;
  Tree devices = Tree::List();
  for (const CdiDevice& device : found.devices) {
    text += printable(device.name) + "\n";
    devices.push(Tree::object({{"name", device.name}, {"spec", found.files[device.file].path}}));
  }
  if (options.json) {
    return print_json(
        Tree::object({{"schema", "gpunode.cdi-list/1"}, {"devices", devices}, {"problems", found.problems}}),
        code);
  }
  for (const std::string& problem : found.problems) warn(problem);
  if (text.empty())
    warn(fmt::format("no CDI devices; `sudo gpunode cdi generate --output {}` writes the GPUs'",
                     kDefaultSpecPath));
  return print(text, code);
}

void declare_list(Arguments cdi) {
  const auto options = std::make_shared<ListOptions>();
  Arguments command =
      cdi.command("list", "List the CDI devices that engines see", [options] { return run_list(*options); });
  declare_node(command, options->node);
  command.list("--spec-dir", "DIR", options->directories,
               "Read this directory (default: /etc/cdi and /var/run/cdi)");
  declare_output(command, options->json);
}

struct CreateOptions {
  NodeOptions node;
  bool nodes = true, links = true, dry_run = false;
  bool unused = false;
};

Result<void> create_nodes(const NodeAccess& node, bool dry_run, std::string& log) {
  const Result<std::vector<MissingDeviceNode>> missing = missing_device_nodes(node);
  if (!missing) return fail(missing.error());
  for (const MissingDeviceNode& device : *missing) {
    if (const Result<void> made = dry_run ? Result<void>() : create_device_node(node.root, device); !made)
      return made;
    log += fmt::format("{} {} ({}:{})\n", dry_run ? "would create" : "created", device.path, device.major,
                       device.minor);
  }
  return {};
}

Result<void> create_links(const NodeAccess& node, bool dry_run, std::string& log) {
  const Result<std::vector<MissingCharLink>> missing = missing_char_links(node);
  if (!missing) return fail(missing.error());
  for (const MissingCharLink& link : *missing) {
    if (const Result<void> made = dry_run ? Result<void>() : create_char_link(node.root, link); !made)
      return made;
    log +=
        fmt::format("{} {} -> {}\n", dry_run ? "would create" : "created", link.path, printable(link.target));
  }
  return {};
}

int run_create(const CreateOptions& options) {
  const Result<NodeAccess> node = access_node(options.node);
  if (!node) return print_error(node.error().message, kExitUsage);
  std::string log;
  Result<void> done = options.nodes ? create_nodes(*node, options.dry_run, log) : Result<void>();
  if (done && options.links) done = create_links(*node, options.dry_run, log);
  if (done) return print(log.empty() ? "nothing is missing\n" : log, kExitFine);
  return print_error(done.error().message, print(log, exit_code_for(done.error())));
}

// `ignored` lists nvidia-ctk's flags that have no effect: gpunode does that anyway, or leaves it to modprobe.
void declare_create(Arguments group, const std::string& name, const std::string& description,
                    const CreateOptions& preset, const Strings& ignored = {}) {
  const auto options = std::make_shared<CreateOptions>(preset);
  Arguments command = group.command(name, description, [options] { return run_create(*options); });
  declare_node(command, options->node);
  command.flag("--dry-run", options->dry_run, "Only say what would be created");
  for (const std::string& flag : ignored) command.flag(flag, options->unused, "").hidden();
}

}  // namespace

void declare_cdi(Arguments program) {
  const Arguments cdi =
      program.command("cdi", "Give GPUs to containers through the Container Device Interface");
  declare_cdi_generate(cdi);
  declare_list(cdi);
  declare_create(cdi, "create-nodes", "Create the driver's missing device nodes and /dev/char links", {});
}

void declare_ctk_system(Arguments program) {
  const Arguments system = program.command("system", "Prepare /dev");
  declare_create(system, "create-device-nodes", "Create the driver's missing device nodes", {.links = false},
                 {"--control-devices", "--load-kernel-modules"});
  declare_create(system, "create-dev-char-symlinks", "Create the missing /dev/char links", {.nodes = false},
                 {"--create-all", "--load-kernel-modules"});
}

}  // namespace gpunode
