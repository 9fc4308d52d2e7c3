#include <unistd.h>

#include <memory>

#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "inject/mig_minors.h"
#include "slurm/gres.h"
#include "slurm/scontrol.h"

namespace gpunode {
namespace {

struct GresOptions {
  NodeOptions node;
  GresRequest request;
  std::string output;
};

// Keeps a backup, since an existing gres.conf often has other resources, or other nodes' lines.
Result<std::string> save_gres_conf(const std::string& path, const std::string& text) {
  const Result<std::string> old = read_input(path, 4 * kMebibyte);
  if (!old && !old.error().is_absence()) return fail(old.error());
  if (old && *old == text) return path + " is up to date.\n";
  std::string message = fmt::format("Wrote {}.", path);
  if (old && !old->empty()) {
    std::string backup = path + ".old";
    for (int number = 2; ::access(backup.c_str(), F_OK) == 0; ++number)
      backup = fmt::format("{}.old{}", path, number);
    if (const Result<void> kept = write_atomically(backup, *old); !kept) return fail(kept.error());
    message += fmt::format(" What it held is in {}.", backup);
  }
  if (const Result<void> written = write_atomically(path, text); !written) return fail(written.error());
  return message +
         " Compare its first lines with slurm.conf, check it with `slurmd -G`, and restart slurmd.\n";
}

int run_gres(const GresOptions& options) {
  if (has({"json", "text"}, options.output))
    return print_error(
        fmt::format("--output names a file here; if you mean that, write ./{}", options.output), kExitUsage);
  for (const std::string& name : {options.request.node, options.request.type}) {
    if (!name.empty() && !is_one_slurm_name(name))
      return print_error(fmt::format("'{}' is not a name that gres.conf can hold", name), kExitUsage);
  }
  const Result<Snapshot> snapshot = observe(options.node, Scope::gpus);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  GresRequest request = options.request;
  const Result<Host> host = Host::open(options.node.root);
  const MigMinors minors = host ? read_mig_minors(*host) : MigMinors();
  request.capability_file = [&](const std::string& capability) -> std::optional<std::string> {
    const auto minor = minors.find(capability);
    if (minor == minors.end() || !host->exists(capability_node(minor->second))) return std::nullopt;
    return capability_node(minor->second);
  };
  const Result<std::string> text = generate_gres_conf(*snapshot, request);
  if (!text && text.error().code != EIO) return print_error(text.error().message, kExitUsage);
  if (!text) return print_error(text.error().message + ". See `gpunode doctor`.", kExitProblem);
  if (options.output.empty() || options.output == "-") return print(*text, kExitFine);
  const Result<std::string> saved = save_gres_conf(options.output, *text);
  return saved ? print(*saved, kExitFine) : print_error(saved.error().message, kExitUsage);
}

}  // namespace

void declare_gres(Arguments slurm) {
  const auto options = std::make_shared<GresOptions>();
  Arguments command =
      slurm.command("gres", "Write gres.conf for this node's GPUs", [options] { return run_gres(*options); });
  command.text("-o,--output", "FILE", options->output,
               "Write it here, and keep what the file held beside it");
  command.text("--type", "NAME", options->request.type,
               "The type that slurm.conf gives the GPUs (default: their model)");
  command.text("--node", "NAME", options->request.node,
               "Start each line with NodeName=NAME, for a shared file");
  declare_node(command, options->node);
}

}  // namespace gpunode
