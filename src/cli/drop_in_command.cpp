#include <filesystem>
#include <memory>

#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "host/write.h"
#include "inject/spec.h"
#include "remedy/drop_ins.h"

namespace gpunode {
namespace {

struct DropInOptions {
  std::string root = "/", directory;
  bool dry_run = false;
};

enum class DropInVerb : bool { install, remove };

int run_drop_in(const DropInOptions& options, DropInVerb verb) {
  const Result<Host> host = open_root(options.root);
  if (!host) return print_error(host.error().message, kExitUsage);
  const std::string program = hook_path_on(*host, options.root);
  const std::string base = options.root == "/" ? std::filesystem::current_path().string() : "/";
  const std::string directory =
      options.directory.empty() ? parent_of(program) : absolute_from(base, options.directory);
  const bool installs = verb == DropInVerb::install;
  if (installs && !host->exists(program))
    warn("gpunode is not installed on the node, so the links lead nowhere until it is");
  const Result<Strings> paths =
      installs ? missing_drop_ins(*host, directory, program) : installed_drop_ins(*host, directory, program);
  if (!paths) return print_error(paths.error().message, kExitProblem);
  const char* made = installs ? "linked" : "removed";
  const char* proposed = installs ? "would link" : "would remove";
  const std::string target = installs ? " -> " + printable(program) : "";
  std::string log;
  for (const std::string& path : *paths) {
    Result<void> done;
    if (!options.dry_run) done = installs ? replace_link(*host, path, program) : remove_entry(*host, path);
    if (!done) return print_error(done.error().message, print(log, kExitProblem));
    log += fmt::format("{} {}{}\n", options.dry_run ? proposed : made, printable(path), target);
  }
  return print(log.empty() ? "nothing to change\n" : log, kExitFine);
}

void declare_change(Arguments group, const std::string& name, const std::string& description,
                    DropInVerb verb) {
  const auto options = std::make_shared<DropInOptions>();
  Arguments command =
      group.command(name, description, [options, verb] { return run_drop_in(*options, verb); });
  command.text("--root", "DIR", options->root, "Where the node's files are (default: /)");
  command.text("--dir", "DIR", options->directory,
               "The links' directory under the root (default: gpunode's own)");
  command.flag("--dry-run", options->dry_run, "Only say what would change");
}

}  // namespace

void declare_drop_in(Arguments program) {
  const Arguments group =
      program.command("drop-in", "Answer to the names of the NVIDIA Container Toolkit's programs");
  declare_change(group, "install", "Create links by those names", DropInVerb::install);
  declare_change(group, "remove", "Remove those links", DropInVerb::remove);
}

}  // namespace gpunode
