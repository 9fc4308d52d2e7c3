#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "mig/apply.h"
#include "mig/layout_file.h"
#include "mig/node.h"

namespace gpunode {
namespace {

enum class MigVerb : uint8_t { apply, compare, restore };
// Under its name, mig-parted's flags and variables are taken too.
enum class MigSpelling : bool { own, mig_parted };

struct MigOptions {
  NodeOptions node;
  std::string file, name, hooks, format = "yaml";
  bool dry_run = false, mode_only = false, only_validates = false, skips_reset = false, json = false;
};

Result<Host> open_mig_node(const MigOptions& options) {
  return check_root(options.node).and_then([&] { return open_root(options.node.root); });
}

Result<MigLayout> chosen_layout(const MigOptions& options) {
  const Result<std::string> bytes =
      options.file.empty() ? std::string() : read_input(options.file, kMebibyte);
  Result<MigLayout> layout = bytes ? select_layout(*bytes, options.file, options.name) : fail(bytes.error());
  if (!layout) return layout;
  for (LayoutEntry& entry : layout->entries) entry.layout.mode_only = options.mode_only;
  return layout;
}

std::string render_mig_outcome(const Terminal& terminal, const MigOutcome& outcome) {
  std::string text;
  for (const GpuChange& gpu : outcome.gpus) {
    const Tone tone = gpu.status >= MigStatus::unknown   ? Tone::red
                      : gpu.status == MigStatus::pending ? Tone::yellow
                      : gpu.status == MigStatus::changed ? Tone::green
                                                         : Tone::plain;
    text += fmt::format("GPU {} ({}): {}\n", gpu.index, printable(gpu.address),
                        terminal.paint(tone, replace_all(name_of(gpu.status), "-", " ")));
    if (!gpu.reason.empty()) text += "  " + terminal.wrap(gpu.reason, 2) + "\n";
    for (const std::string& step : gpu.steps) text += "  - " + printable(step) + "\n";
  }
  return text;
}

// What is wrong, for standard error; "" if nothing is.
std::string mig_complaint(const MigOutcome& outcome, const std::string& name, MigVerb verb) {
  const MigStatus status = outcome.status();
  const auto left_out = std::ranges::find(outcome.gpus, MigStatus::left_out, &GpuChange::status);
  if (status == MigStatus::impossible) return fmt::format("'{}' is impossible: {}", name, outcome.reason());
  if (status == MigStatus::unknown)
    return fmt::format("cannot tell whether '{}' is in place: {}", name, outcome.reason());
  if (verb == MigVerb::compare && status != MigStatus::in_place)
    return fmt::format("'{}' is not in place", name);
  if (verb == MigVerb::compare && left_out != outcome.gpus.end())
    return fmt::format("'{}' has no entry for GPU {}", name, left_out->index);
  return status < MigStatus::pending ? "" : fmt::format("'{}' is not in place: {}", name, outcome.reason());
}

int run_mig_layout(const MigOptions& options, const Host& host, const MigLayout& layout, MigVerb verb) {
  if (!options.hooks.empty())
    warn(options.hooks + ": gpunode runs no hooks. It names what holds a GPU, and leaves it running");
  const Result<MigOutcome> outcome =
      apply_layout(host, {.root = options.node.root,
                          .driver_root = options.node.driver_root,
                          .layout = layout,
                          .dry_run = options.dry_run || verb == MigVerb::compare,
                          .is_restoring = verb == MigVerb::restore,
                          .warn = warn});
  if (!outcome) return print_error(outcome.error().message, kExitUnknown);
  const std::string complaint = mig_complaint(*outcome, layout.name, verb);
  int code = complaint.empty()                         ? kExitFine
             : outcome->status() == MigStatus::unknown ? kExitUnknown
                                                       : kExitProblem;
  code = options.json ? print_json(mig_outcome_to_json(*outcome, layout.name), code)
                      : print(render_mig_outcome(Terminal::detect(), *outcome), code);
  return complaint.empty() ? code : print_error(complaint, code);
}

int run_mig_selected(const MigOptions& options, MigVerb verb) {
  const Result<MigLayout> layout = chosen_layout(options);
  if (layout && options.only_validates)
    return print(printable(fmt::format("'{}' is valid", layout->name)) + "\n", kExitFine);
  const Result<Host> host = layout ? open_mig_node(options) : fail(layout.error());
  return host ? run_mig_layout(options, *host, *layout, verb) : print_error(host.error().message, kExitUsage);
}

int run_mig_restore(const MigOptions& options) {
  const Result<Host> host = open_mig_node(options);
  if (!host) return print_error(host.error().message, kExitUsage);
  const Result<MigRecord> record = read_mig_record(*host);
  if (record) return run_mig_layout(options, *host, recorded_layout(*record), MigVerb::restore);
  if (!record.error().is_absence()) return print_error(record.error().message, kExitUnknown);
  return options.json ? print_json(mig_outcome_to_json({}, ""), kExitFine)
                      : print("No MIG layout has been applied, so there is none to restore.\n", kExitFine);
}

int run_mig_export(const MigOptions& options) {
  const Result<Host> host = open_mig_node(options);
  if (!host) return print_error(host.error().message, kExitUsage);
  const bool to_file = !options.file.empty() && options.file != "-";
  if (std::error_code error; to_file && std::filesystem::is_regular_file(options.file, error))
    return print_error(options.file + " exists, and its layouts would be lost; name a new file", kExitUsage);
  const Result<MigNode> node = read_mig_node(*host, options.node.root, options.node.driver_root);
  if (!node) return print_error(node.error().message, kExitUnknown);
  if (node->gpus.empty()) return print_error("the node has no GPU", kExitProblem);
  for (const NodeGpu& gpu : node->gpus) {
    if (!gpu.mig.error.empty())
      return print_error(fmt::format("GPU {}: {}", gpu.index, gpu.mig.error), kExitUnknown);
  }
  const Tree document = export_layout(node->gpus, options.name.empty() ? "current" : options.name);
  const std::string text = options.format == "json" ? to_json(document) + "\n" : to_yaml(document);
  if (!to_file) return print(text, kExitFine);
  const Result<void> written = write_atomically(options.file, text);
  return written ? kExitFine : print_error(written.error().message, kExitUsage);
}

void declare_mig_change(Arguments group, MigVerb verb, MigSpelling spelling) {
  const auto options = std::make_shared<MigOptions>();
  const bool applies = verb == MigVerb::apply;
  Arguments command = group.command(
      applies ? "apply" : "assert",
      applies ? "Give the GPUs a layout, with the smallest change" : "Exit with 0 if the GPUs have a layout",
      [options, verb] { return run_mig_selected(*options, verb); });
  std::vector<std::pair<Flag, const char*>> variables = {
      {command.text("-f,--config-file", "FILE", options->file,
                    "Layouts in mig-parted's format; - is standard input"),
       "CONFIG_FILE"},
      {command.text("-c,--selected-config", "NAME", options->name,
                    "One of them, or all-disabled, all-enabled, all-balanced or all-PROFILE"),
       "SELECTED_CONFIG"},
      {command.flag("-m,--mode-only", options->mode_only, "Only the MIG mode, whatever the instances"),
       "MODE_CHANGE_ONLY"}};
  if (applies) {
    command.flag("--dry-run", options->dry_run, "Show the plan, and change nothing");
  } else {
    variables.emplace_back(
        command.flag("-a,--valid-config", options->only_validates, "Only check the file and the name"),
        "VALID_CONFIG");
  }
  declare_roots(command, options->node);
  declare_output(command, options->json);
  if (spelling == MigSpelling::own) return;
  if (applies) {
    variables.emplace_back(
        command.text("-k,--hooks-file", "FILE", options->hooks, "Of no effect: no hook is run"),
        "HOOKS_FILE");
    variables.emplace_back(
        command.flag("-s,--skip-reset", options->skips_reset, "Of no effect: nvidia-smi -r is never run"),
        "SKIP_RESET");
  }
  for (auto& [flag, variable] : variables) flag.from_environment(fmt::format("MIG_PARTED_{}", variable));
}

void declare_mig_export(Arguments group, MigSpelling spelling) {
  const auto options = std::make_shared<MigOptions>();
  Arguments command = group.command("export", "Print the GPUs' present layout, as a file for apply",
                                    [options] { return run_mig_export(*options); });
  command.text("-f,--config-file", "FILE", options->file, "Write it to this new file");
  Flag name = command.text("-c,-l,--config-label", "NAME", options->name, "Its name (default: current)");
  Flag format =
      command.choice("-o,--output-format", {"yaml", "json"}, options->format, "Its format (default: yaml)");
  declare_roots(command, options->node);
  if (spelling == MigSpelling::own) return;
  name.from_environment("MIG_PARTED_CONFIG_LABEL");
  format.from_environment("MIG_PARTED_OUTPUT_FORMAT");
}

void declare_mig_verbs(Arguments group, MigSpelling spelling) {
  declare_mig_change(group, MigVerb::apply, spelling);
  declare_mig_change(group, MigVerb::compare, spelling);
  declare_mig_export(group, spelling);
}

}  // namespace

void declare_mig(Arguments program) {
  Arguments group = program.command("mig", "Partition GPUs into MIG instances");
  declare_mig_verbs(group, MigSpelling::own);
  const auto options = std::make_shared<MigOptions>();
  Arguments command = group.command("restore", "Bring back the last applied layout, after a boot or a reset",
                                    [options] { return run_mig_restore(*options); });
  command.flag("--dry-run", options->dry_run, "Show the plan, and change nothing");
  declare_roots(command, options->node);
  declare_output(command, options->json);
}

void declare_mig_parted(Arguments program) { declare_mig_verbs(program, MigSpelling::mig_parted); }

}  // namespace gpunode
