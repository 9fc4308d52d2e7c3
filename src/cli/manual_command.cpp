#include <memory>

#include "base/file.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/drop_in_names.h"
#include "cli/man_page.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "knowledge/catalog.h"

namespace gpunode {
namespace {

constexpr size_t kMaxTypedSize = size_t{4} << 20U;

int write_man_pages(const CommandOutline& program, const std::string& directory) {
  const CommandOutline plugin = outline_of(kubectl_plugin());
  for (const CommandOutline* each : {&program, &plugin}) {
    for (const ManPage& page : man_pages(*each)) {
      const Result<void> written = write_atomically(join_path(directory, page.file_name), page.roff);
      if (!written) return print_error(written.error().message, kExitUsage);
    }
  }
  return kExitFine;
}

// `explain` takes free text and so declares no choices. This adds the finding ids, for completion.
void add_finding_ids(CommandOutline& program) {
  for (CommandOutline& command : program.commands) {
    if (command.name != "explain") continue;
    for (const CatalogEntry& entry : catalog()) command.positionals.at(0).choices.push_back(entry.id);
  }
}

int print_completions(CommandOutline program) {
  const Result<std::string> input = read_input("-", kMaxTypedSize);
  if (!input) return print_error(input.error().message, kExitUsage);
  Views typed = split(*input, '\n');
  if (input->ends_with('\n')) typed.pop_back();
  add_finding_ids(program);
  return print(complete_words(program, std::move(typed)), kExitFine);
}

}  // namespace

void declare_manual(Arguments program) {
  const auto word = std::make_shared<std::string>();
  program
      .command("completion", "Print the script that makes Tab complete gpunode in a shell",
               [word] { return print(completion_script(*word), kExitFine); })
      .choice("SHELL", {"bash", "zsh", "fish"}, *word, "The shell")
      .required();
  program
      .command("complete", "Answer the completion script: reads the typed words, one on each line",
               [program] { return print_completions(program.outline()); })
      .hidden();
  program
      .command("manual", "Write the man pages",
               [program, word] { return write_man_pages(program.outline(), *word); })
      .hidden()
      .text("DIR", "", *word, "An existing directory")
      .required();
}

}  // namespace gpunode
