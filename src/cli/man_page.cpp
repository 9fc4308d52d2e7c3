#include "cli/man_page.h"

#include "base/build_version.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::string_view kExitStatusSection = R"(.SH EXIT STATUS
.TP
.B 0
Fine, or warnings only.
.TP
.B 1
A problem was found.
.TP
.B 2
Bad usage or input.
.TP
.B 3
Could not tell.
)";

// Plain roff would turn hyphens and quotes into typographic ones, which a shell does not accept.
std::string roff_text(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char character : text) {
    switch (character) {
      case '\\':
        out += "\\e";
        break;
      case '-':
        out += "\\-";
        break;
      case '\'':
        out += "\\(aq";
        break;
      case '"':
        out += "\\(dq";
        break;
      case '`':
        out += "\\(ga";
        break;
      case '\n':
        out += ' ';
        break;
      default:
        out += character;
    }
  }
  return out;
}

std::string roff_sentence(std::string_view text) {
  return roff_text(text) + (text.ends_with('.') ? "" : ".");
}
std::string roff_bold(std::string_view text) { return "\\fB" + roff_text(text) + "\\fR"; }
std::string roff_italic(std::string_view text) { return "\\fI" + roff_text(text) + "\\fR"; }
std::string page_name(std::string_view call) { return replace_all(call, " ", "-"); }
std::string page_reference(std::string_view call) { return roff_bold(page_name(call)) + "(1)"; }

std::string roff_usage(const FlagOutline& flag) {
  Strings names;
  for (const std::string& name : flag.names) names.push_back(roff_bold(name));
  return join(names) + (names.empty() || flag.type.empty() ? "" : " ") +
         (flag.type.empty() ? "" : roff_italic(flag.type));
}

std::string synopsis_section(const std::string& call, const CommandOutline& command) {
  std::string out = ".SH SYNOPSIS\n" + roff_bold(call) + " [" + roff_italic("OPTIONS") + "]";
  for (const FlagOutline& flag : command.flags) {
    if (flag.required) out += " " + roff_bold(flag.names.back()) + " " + roff_italic(flag.type);
  }
  for (const FlagOutline& positional : command.positionals) {
    const std::string usage = roff_usage(positional) + (positional.repeats ? "..." : "");
    out += positional.required ? " " + usage : " [" + usage + "]";
  }
  return out + (command.commands.empty() ? "" : " " + roff_italic("COMMAND")) + "\n";
}

std::string flags_section(std::string_view heading, const std::vector<FlagOutline>& flags) {
  if (flags.empty()) return "";
  std::string out = fmt::format(".SH {}\n", heading);
  for (const FlagOutline& flag : flags) {
    out += fmt::format(".TP\n{}\n{}\n", roff_usage(flag), roff_sentence(flag.help));
    if (flag.repeats && !flag.names.empty()) out += "May be given more than once.\n";
    if (!flag.variable.empty()) out += fmt::format("Without it, {} is read.\n", roff_bold(flag.variable));
  }
  return out;
}

std::string commands_section(const std::string& call, const CommandOutline& group) {
  if (group.commands.empty()) return "";
  std::string out = ".SH COMMANDS\n";
  for (const CommandOutline& command : group.commands) {
    out += fmt::format(".TP\n{}\n{}\nSee {}.\n", roff_bold(command.name), roff_sentence(command.description),
                       page_reference(call + " " + command.name));
  }
  return out;
}

// `parent` is the command line of the command's group, such as "gpunode cdi", or empty.
void add_man_pages(const std::string& parent, const CommandOutline& command, std::vector<ManPage>& pages) {
  const std::string call = parent.empty() ? command.name : parent + " " + command.name;
  const std::string name = roff_text(page_name(call));
  std::string_view summary = command.description;
  if (summary.starts_with(call + " ")) summary.remove_prefix(call.size() + 1);
  std::string roff =
      fmt::format(".TH {} 1 \"\" \"gpunode {}\" \"gpunode manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n", name,
                  build_version(), name, roff_text(summary));
  roff += synopsis_section(call, command) + commands_section(call, command);
  roff += flags_section("ARGUMENTS", command.positionals) + flags_section("OPTIONS", command.flags);
  roff += kExitStatusSection;
  roff += ".SH SEE ALSO\n" + (parent.empty() ? "" : page_reference(parent) + "\n.PP\n");
  roff += fmt::format("The guides by task, in {}.\n", roff_italic("share/doc/gpunode/docs"));
  pages.push_back({.file_name = page_name(call) + ".1", .roff = std::move(roff)});
  for (const CommandOutline& inner : command.commands) add_man_pages(call, inner, pages);
}

}  // namespace

std::vector<ManPage> man_pages(const CommandOutline& program) {
  std::vector<ManPage> pages;
  add_man_pages("", program, pages);
  return pages;
}

}  // namespace gpunode
