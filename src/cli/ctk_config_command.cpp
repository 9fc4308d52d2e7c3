#include "cli/ctk_config_command.h"

#include <memory>

#include "base/file.h"
#include "base/format.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "configure/settings.h"
#include "inject/shim/settings.h"

namespace gpunode {
namespace {

struct CtkConfigOptions {
  std::string file = shim_settings_path(), output;
  Strings assignments;
  bool in_place = false;
};

// "KEY=VALUE", or "KEY" for true. As in nvidia-ctk, a list's items are joined by colons.
Change change_for(std::string_view assignment) {
  const auto [key, value] = cut(assignment, "=");
  const KeyPath path = owned(split(key, '.'));
  if (key == assignment) return {path, "true"};
  if (value == "true" || value == "false") return {path, std::string(value)};
  if (!has({"runtimes", "spec-dirs", "annotation-prefixes", "environment"}, path.back()))
    return {path, quoted_literal(value)};
  Strings items;
  for (const std::string_view item : words(value, ":")) items.push_back(quoted_literal(item));
  return {path, fmt::format("[{}]", join(items))};
}

int run_ctk_config(const CtkConfigOptions& options) {
  const Result<std::string> old = read_input(options.file, kMebibyte);
  if (!old && !old.error().is_absence()) return print_error(old.error().message, kExitUsage);
  Changes changes;
  for (const std::string& assignment : options.assignments) {
    if (has(changes.emplace_back(change_for(assignment)).path, ""))
      return print_error(fmt::format("--set: '{}' is not KEY=VALUE", assignment), kExitUsage);
  }
  const Result<std::string> text = edit_text(old.value_or(""), Syntax::toml, changes);
  if (!text) return print_error(fmt::format("{}: {}", options.file, text.error().message), kExitUsage);
  const std::string& target = options.in_place ? options.file : options.output;
  if (target.empty()) return print(*text, kExitFine);
  const Result<void> written = write_atomically(target, *text, MakeParents::yes);
  return written ? kExitFine : print_error(written.error().message, kExitProblem);
}

}  // namespace

void declare_ctk_config(Arguments program) {
  const auto options = std::make_shared<CtkConfigOptions>();
  Arguments command = program.command("config", "Set keys in the toolkit's config.toml, which the shim obeys",
                                      [options] { return run_ctk_config(*options); });
  command.text("-c,--config-file,--config", "FILE", options->file, "The file to read");
  command.list("--set", "KEY=VALUE", options->assignments, "A key with dots, and its value");
  const Flag output =
      command.text("-o,--output", "FILE", options->output, "Write the result there (default: print it)");
  command.flag("-i,--in-place", options->in_place, "Change the file itself").excludes(output);
}

}  // namespace gpunode
