#include <filesystem>
#include <memory>

#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/drop_in_names.h"
#include "cli/observe.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "host/write.h"
#include "inject/spec.h"

namespace gpunode {
namespace {

struct DropInOptions {
  std::string root = "/", directory;
  bool dry_run = false;
};

enum class Change : bool { install, remove };

class Links {
 public:
  Links(const Host& host, const DropInOptions& options)
      : host_(&host), dry_run_(options.dry_run), program_(hook_path_on(host, options.root)) {
    const std::string base = options.root == "/" ? std::filesystem::current_path().string() : "/";
    directory_ = options.directory.empty() ? parent_of(program_) : absolute_from(base, options.directory);
  }

  // All of them or none: a mixture of NVIDIA's programs and gpunode would be hard to make sense of.
  Result<void> install(std::string& log) const {
    for (const std::string& path : paths()) {
      if (is_taken(path) && !is_ours(path))
        return fail(path + " is another program's. Uninstall that first, or choose another --dir", EEXIST);
    }
    for (const std::string& path : paths()) {
      if (host_->link_target(path).value_or("") == program_) continue;
      if (const Result<void> made = dry_run_ ? Result<void>() : replace_link(*host_, path, program_); !made)
        return made;
      log += fmt::format("{} {} -> {}\n", dry_run_ ? "would link" : "linked", printable(path),
                         printable(program_));
    }
    return {};
  }

  Result<void> remove(std::string& log) const {
    for (const std::string& path : paths()) {
      if (!is_ours(path)) continue;
      if (const Result<void> gone = dry_run_ ? Result<void>() : remove_entry(*host_, path); !gone)
        return gone;
      log += fmt::format("{} {}\n", dry_run_ ? "would remove" : "removed", printable(path));
    }
    return {};
  }

 private:
  [[nodiscard]] Strings paths() const {
    Strings paths = drop_in_names();
    for (std::string& name : paths) name = join_path(directory_, name);
    return paths;
  }
  [[nodiscard]] bool is_taken(const std::string& path) const {
    return host_->exists(path) || host_->link_target(path);
  }
  [[nodiscard]] bool is_ours(const std::string& path) const {
    const std::string target = host_->link_target(path).value_or("");
    return target == program_ || base_name(target) == "gpunode";
  }

  const Host* host_;
  bool dry_run_;
  std::string program_, directory_;
};

int run_drop_in(const DropInOptions& options, Change change) {
  const Result<Host> host = open_root(options.root);
  if (!host) return print_error(host.error().message, kExitUsage);
  const Links links(*host, options);
  if (change == Change::install && !host->exists(hook_path_on(*host, options.root)))
    warn("gpunode is not installed on the node, so the links lead nowhere until it is");
  std::string log;
  const Result<void> done = change == Change::install ? links.install(log) : links.remove(log);
  if (done) return print(log.empty() ? "nothing to change\n" : log, kExitFine);
  return print_error(done.error().message, print(log, kExitProblem));
}

void declare_change(Arguments group, const std::string& name, const std::string& description, Change change) {
  const auto options = std::make_shared<DropInOptions>();
  Arguments command =
      group.command(name, description, [options, change] { return run_drop_in(*options, change); });
  command.text("--root", "DIR", options->root, "Where the node's files are (default: /)");
  command.text("--dir", "DIR", options->directory,
               "The links' directory under the root (default: gpunode's own)");
  command.flag("--dry-run", options->dry_run, "Only say what would change");
}

}  // namespace

void declare_drop_in(Arguments program) {
  const Arguments group =
      program.command("drop-in", "Answer to the names of the NVIDIA Container Toolkit's programs");
  declare_change(group, "install", "Create links by those names", Change::install);
  declare_change(group, "remove", "Remove those links", Change::remove);
}

}  // namespace gpunode
