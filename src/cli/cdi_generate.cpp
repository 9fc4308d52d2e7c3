#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "cli/cdi_command.h"
#include "cli/cdi_node.h"
#include "cli/terminal.h"
#include "inject/extras.h"
#include "inject/spec.h"
#include "inject/spec_files.h"
#include "runtimes/cdi_schema.h"

namespace gpunode {
namespace {

struct GenerateOptions {
  NodeOptions node;
  std::string output, format;
  SpecChoices choices;
  Strings naming, ignored;
};

Strings split_at_commas(const Strings& values) { return owned(words(join(values, ","), ",")); }

Result<Strings> checked_words(std::string_view flag, const Strings& values, const Strings& known) {
  Strings found = split_at_commas(values);
  for (const std::string& word : found) {
    if (!has(known, word)) return fail(fmt::format("{}: '{}' is not one of {}", flag, word, join(known)));
  }
  return found;
}

Result<SpecChoices> choices_of(const GenerateOptions& options) {
  SpecChoices choices = options.choices;
  choices.only_devices = split_at_commas(choices.only_devices);
  const Result<Strings> naming =
      checked_words("--device-name-strategy", options.naming, {"index", "type-index", "uuid"});
  if (!naming) return fail(naming.error());
  if (!naming->empty()) choices.naming = *naming;
  const Result<Strings> disabled =
      checked_words("--disable-hook", choices.edits.disabled_hooks,
                    {"all", "chmod", "create-symlinks", "disable-device-node-modification",
                     "enable-cuda-compat", "update-application-profile", "update-ldcache"});
  if (!disabled) return fail(disabled.error());
  choices.edits.disabled_hooks = *disabled;
  return choices;
}

// Extra checks for a spec that is written to a directory that engines read.
Result<void> check_for_engines(const GenerateOptions& options, const std::string& path, const Tree& spec) {
  const Result<Host> node = Host::open(options.node.root);
  for (const Tree& hook : spec["containerEdits"]["hooks"].items()) {
    if (node && !node->exists(hook["path"].text()))
      warn(
          fmt::format("the node has no {}: install gpunode there, or give --hook-path", hook["path"].text()));
  }
  return Host::open("/").and_then([&](const Host& here) { return check_no_rival(here, path, spec); });
}

Result<void> save(const GenerateOptions& options, const Tree& spec, const std::string& text) {
  const std::filesystem::path path = std::filesystem::absolute(options.output);
  if (path.parent_path().filename() == "cdi") {
    if (path.extension() != ".yaml" && path.extension() != ".json")
      warn("engines read only files named *.yaml or *.json");
    if (const Result<void> fits = check_for_engines(options, path, spec); !fits) return fits;
  }
  std::error_code error;
  // An unchanged spec is not rewritten, since engines reload all specs whenever a file changes.
  if (std::filesystem::is_regular_file(path, error) && read_input(path, text.size()).value_or("") == text)
    return {};
  ::umask(022);  // rootless engines read it too
  return write_atomically(options.output, text, MakeParents::yes);
}

int run_generate(const GenerateOptions& options) {
  const Result<NodeAccess> node = access_node(options.node);
  const Result<SpecChoices> choices = node ? choices_of(options) : fail(node.error());
  if (!choices) return print_error(choices.error().message, kExitUsage);
  for (const std::string& flag : options.ignored) warn(flag + " has no effect in gpunode");
  const Result<Spec> spec = generate_spec(*node, *choices);
  if (!spec && spec.error().code == kNoSuchDeviceId)
    return print_error("no spec was written: --device-id: " + spec.error().message, kExitProblem);
  if (!spec) {
    return print_error(
        fmt::format("no spec was written: {}. `gpunode doctor` names the cause.", spec.error().message),
        exit_code_for(spec.error()));
  }
  for (const std::string& warning : spec->warnings) warn(warning);
  const bool json = options.format.empty() ? options.output.ends_with(".json") : options.format == "json";
  if (options.output.ends_with(json ? ".yaml" : ".json"))
    warn(fmt::format("{} gets {}, which its name does not say", options.output, json ? "JSON" : "YAML"));
  const std::string text = json ? to_json(spec->document) + "\n" : to_yaml(spec->document);
  if (options.output.empty() || options.output == "-") return print(text, kExitFine);
  const Result<void> saved = save(options, spec->document, text);
  if (saved) return kExitFine;
  return print_error("no spec was written: " + saved.error().message,
                     saved.error().code == EEXIST ? kExitProblem : kExitUsage);
}

// Accepts a vendor or a class that is valid by CDI's rules.
Arguments::Taker take_kind_part(std::string& value) {
  return [&value](const std::string& text) {
    value = text;
    // The CDI library up to 1.1.0 panics on a single letter.
    return text.size() > 1 && is_cdi_kind_part(text)
               ? ""
               : fmt::format("'{}' must start with a letter, and hold two or more letters, digits and ._-",
                             text);
  };
}

void declare_spec_choices(Arguments command, GenerateOptions& options) {
  SpecChoices& choices = options.choices;
  Strings modes = {"auto", "nvml", "wsl"};
  for (const Extra& extra : kExtras) modes.emplace_back(extra.mode);
  command.choice("--mode", modes, choices.mode, "Describe the GPUs (auto, nvml, wsl), or other devices");
  command.list("--device-name-strategy", "index|type-index|uuid", options.naming,
               "(default: index and uuid)");
  command.list("--device-id", "ID", choices.only_devices, "Only these GPUs, by index or UUID");
  command.custom("--vendor", "NAME", take_kind_part(choices.vendor),
                 "The kind's first half (default: nvidia.com)");
  command.custom("--class", "NAME", take_kind_part(choices.cdi_class),
                 "The kind's second half (default: gpu)");
  command.list("--disable-hook,--disable-hooks", "STEP", choices.edits.disabled_hooks,
               "Leave out a step of the hook, or `all`");
  const auto take_hook_path = [&choices](const std::string& path) {
    choices.edits.hook_path = path;
    return path.starts_with('/') ? "" : fmt::format("'{}' is not an absolute path", path);
  };
  command.custom("--hook-path", "FILE", take_hook_path,
                 "Where the node has gpunode (default: found by itself)");
}

// Scripts written for nvidia-ctk pass these.
void declare_ctk_only_flags(Arguments command, Strings& ignored) {
  for (const char* flag : {"--dev-root", "--ldconfig-path", "--nvidia-cdi-hook-path", "--nvidia-ctk-path",
                           "--library-search-path", "--config-search-path", "--feature-flag"}) {
    const auto take = [&ignored, flag](const std::string& /*value*/) {
      add_once(ignored, flag);
      return "";
    };
    command.custom(flag, "VALUE", take, "").hidden();
  }
}

}  // namespace

void declare_cdi_generate(Arguments cdi) {
  const auto options = std::make_shared<GenerateOptions>();
  Arguments command = cdi.command("generate", "Write the CDI spec for this node's GPUs",
                                  [options] { return run_generate(*options); });
  declare_node(command, options->node);
  command.text("-o,--output", "FILE", options->output,
               "Replace this file in one step (default: standard output)");
  command.choice("--format", {"yaml", "json"}, options->format, "(default: by the file's name, else yaml)");
  declare_spec_choices(command, *options);
  declare_ctk_only_flags(command, options->ignored);
}

}  // namespace gpunode
