#include "cli/runtime_command.h"

#include <unistd.h>

#include <filesystem>
#include <memory>

#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "knowledge/fix_route.h"
#include "remedy/after_configure.h"

namespace gpunode {
namespace {

struct ConfigureOptions {
  NodeOptions node;
  ConfigureRequest request;
  bool dry_run = false, json = false;
  std::string ignored;
};

using Steps = std::vector<FixStep>;

std::string render_diff(const Terminal& terminal, const FileEdit& edit) {
  std::string out;
  const std::string diff = unified_diff(edit);
  for (const std::string_view line : words(diff, "\n")) {
    Strings cells;
    for (const std::string_view cell :
         split(line.ends_with('\r') ? line.substr(0, line.size() - 1) : line, '\t'))
      cells.push_back(printable(cell));
    const Tone tone = line.starts_with('+') ? Tone::green : line.starts_with('-') ? Tone::red : Tone::cyan;
    out += terminal.paint(tone, join(cells, "\t")) + "\n";
  }
  return out;
}

std::string what_was_undone(const Plan& plan) {
  Strings sentences;
  for (const FileEdit& edit : plan.edits) {
    sentences.push_back(edit.after ? fmt::format("Restored {}.", edit.path)
                                   : fmt::format("Removed {}, which gpunode had created.", edit.path));
  }
  return join(sentences, " ");
}

std::string outcome_of(const ConfigureOptions& options, const Plan& plan) {
  if (!plan.changes_anything())
    return plan.undoes ? "Nothing to undo."
                       : fmt::format("{} is configured already{}.", plan.engine.label(),
                                     plan.needs_restart() ? ", and has not been restarted since" : "");
  if (options.dry_run) return "Dry run: nothing was written.";
  if (plan.undoes) return what_was_undone(plan);
  Strings paths;
  for (const FileEdit& edit : plan.edits) paths.push_back(edit.path);
  if (paths.empty()) return "Made the link.";
  return fmt::format("Wrote {}. --undo takes it back, from {}.", join(paths), plan.backup_directory);
}

std::string render_text(const ConfigureOptions& options, const Plan& plan, const Steps& steps) {
  const Terminal terminal = Terminal::detect();
  std::string out = render_plan(terminal, plan);
  out += fmt::format("{}{}\n", out.empty() ? "" : "\n", printable(outcome_of(options, plan)));
  if (!steps.empty()) out += options.dry_run && plan.changes_anything() ? "After a real run:\n" : "Next:\n";
  for (size_t at = 0; at < steps.size(); ++at) {
    out += fmt::format("  {}. {}\n", at + 1, terminal.wrap(steps[at].text, 5));
    if (!steps[at].command.empty())
      out += fmt::format("     {}\n", terminal.paint(Tone::cyan, printable(command_for_reader(steps[at]))));
  }
  return out;
}

Tree to_document(const ConfigureOptions& options, const Plan& plan, const Steps& steps) {
  Tree files = Tree::List();
  for (const FileEdit& edit : plan.edits) {
    const char* action = !edit.before ? "create" : edit.after ? "edit" : "remove";
    files.push(Tree::object({{"path", edit.path}, {"action", action}, {"diff", unified_diff(edit)}}));
  }
  return Tree::object(
      {{"schema", "gpunode.configure/1"},
       {"runtime", plan.engine.label()},
       {"binary", Tree::text_or_null(plan.binary)},
       {"changed", plan.changes_anything()},
       {"dry_run", options.dry_run},
       {"files", files},
       {"link", Tree::text_or_null(plan.link ? plan.link->path : "")},
       {"backup", Tree::text_or_null(plan.undoes || plan.edits.empty() ? "" : plan.backup_directory)},
       {"notes", plan.notes},
       {"warnings", plan.warnings},
       {"next", steps_to_json(steps)}});
}

// A relative path starts at the working directory, or at / under another --root.
std::string on_node(const ConfigureOptions& options, const std::string& path) {
  if (path.empty()) return path;
  std::error_code ignored;
  return absolute_from(options.node.root == "/" ? std::filesystem::current_path(ignored).string() : "/",
                       path);
}

Result<Plan> configure(const ConfigureOptions& options) {
  const Result<Host> host = open_root(options.node.root);
  if (!host) return fail(host.error());
  ConfigureRequest request = options.request;
  request.config = on_node(options, request.config);
  request.drop_in = on_node(options, request.drop_in);
  if (contains(request.binary, "/")) request.binary = on_node(options, request.binary);
  return configure_runtime(*host, request, options.dry_run);
}

int run_configure(const ConfigureOptions& options) {
  const Result<Plan> plan = configure(options);
  if (!plan) {
    const Error& error = plan.error();
    return print_error(fmt::format("{}. Nothing was changed{}.", error.message,
                                   error.is_denial() && ::geteuid() != 0 ? "; try it with sudo" : ""),
                       error.code == EINVAL || error.code == EFBIG ? kExitUsage : kExitProblem);
  }
  const Steps steps =
      steps_after_configure(options.request, *plan, [&] { return observe(options.node, Scope::everything); });
  return options.json ? print_json(to_document(options, *plan, steps), kExitFine)
                      : print(render_text(options, *plan, steps), kExitFine);
}

// Kubernetes takes a DNS label for a handler's name.
Arguments::Taker take_name(std::string& name) {
  return [&name](const std::string& text) {
    name = text;
    const bool is_label = !text.empty() && trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-").empty();
    if (text == "runc") return std::string("runc is the stock handler; use --set-as-default instead");
    return is_label ? "" : fmt::format("'{}' is not made of small letters, digits and hyphens", text);
  };
}

// The flags that gpunode and nvidia-ctk spell differently.
struct FlagNames {
  std::string as_default, cdi, name, binary;
};

Arguments declare_configure(Arguments program, const std::shared_ptr<ConfigureOptions>& options,
                            const FlagNames& names) {
  ConfigureRequest& request = options->request;
  Arguments command =
      program.command("runtime", "Set up a container runtime for GPUs")
          .command("configure", "Register the nvidia handler in the file that the daemon reads",
                   [options] { return run_configure(*options); });
  command.text("--config", "FILE", request.config,
               "The file to edit, under the root (default: found by itself)");
  command.text("--drop-in-config", "FILE", request.drop_in,
               "The drop-in to put the handler in, where one is safe");
  const Flag as_default = command.flag(names.as_default, request.as_default, "Make it the default handler");
  const Flag cdi = command.flag(names.cdi, request.enables_cdi, "Turn the runtime's CDI support on as well");
  command.custom(names.name, "NAME", take_name(request.name), "The handler's name (default: nvidia)");
  command.text(names.binary, "FILE", request.binary,
               "The handler's program (default: gpunode-runtime, beside gpunode)");
  command.flag("--dry-run", options->dry_run, "Show the diff and write nothing");
  command.flag("--undo", request.undoes, "Take back what earlier runs changed")
      .excludes(as_default)
      .excludes(cdi);
  declare_node(command, options->node);
  declare_output(command, options->json);
  return command;
}

Flag declare_runtime_choice(Arguments command, EngineKind& runtime, const std::string& help) {
  const auto take = [&runtime](const std::string& text) -> std::string {
    runtime = from_name<EngineKind>(text).value_or(runtime);
    if (has({"containerd", "crio", "docker"}, text)) return "";
    if (has({"k3s", "rke2", "microk8s", "k0s"}, lower(text)))
      return fmt::format("{} runs containerd: use --runtime containerd, which finds its files", text);
    if (lower(text) == "podman") return "Podman needs no handler, only a spec: see `gpunode cdi generate`";
    return fmt::format("'{}' is not one of containerd, crio, docker", text);
  };
  return command.custom("--runtime", "containerd|crio|docker", take, help);
}

}  // namespace

std::string render_plan(const Terminal& terminal, const Plan& plan) {
  std::string out;
  for (const FileEdit& edit : plan.edits) out += render_diff(terminal, edit);
  if (plan.link) out += printable(fmt::format("link: {} -> {}", plan.link->path, plan.link->target)) + "\n";
  for (const std::string& note : plan.notes) out += fmt::format("note: {}\n", terminal.wrap(note, 6));
  for (const std::string& warning : plan.warnings)
    out += fmt::format("{} {}\n", terminal.paint(Tone::yellow, "warning:"), terminal.wrap(warning, 9));
  return out;
}

void declare_runtime(Arguments program) {
  const auto options = std::make_shared<ConfigureOptions>();
  const Arguments command =
      declare_configure(program, options, {"--set-as-default", "--enable-cdi", "--name", "--binary"});
  declare_runtime_choice(command, options->request.runtime, "containerd covers k3s, RKE2 and MicroK8s")
      .required();
}

void declare_ctk_runtime(Arguments program) {
  const auto options = std::make_shared<ConfigureOptions>();
  options->request.runtime = EngineKind::docker;
  Arguments command = declare_configure(
      program, options,
      {"--set-as-default,--nvidia-set-as-default", "--cdi.enabled,--cdi.enable,--enable-cdi",
       "--nvidia-runtime-name", "--nvidia-runtime-path,--runtime-path"});
  declare_runtime_choice(command, options->request.runtime, "The runtime (default: docker)");
  command.choice("--config-source", {"file", "command"}, options->ignored,
                 "Accepted; gpunode always reads the files");
  command.text("--executable-path", "FILE", options->ignored, "Accepted; gpunode runs no program");
}

}  // namespace gpunode
