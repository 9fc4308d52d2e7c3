#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "base/build_version.h"
#include "base/debug.h"
#include "base/environment.h"
#include "base/format.h"
#include "cli/options.h"
#include "cli/outline.h"
#include "cli/terminal.h"

namespace gpunode {
namespace {

// "gpunode cdi generate"
std::string chosen_words(const CLI::App& app) {
  return app.get_name() +
         (app.get_subcommands().empty() ? "" : " " + chosen_words(*app.get_subcommands().front()));
}

// A type such as "text|json" lists its values. One with capitals, such as "ID|NAME", does not.
Strings choices_in(const std::string& type) {
  const bool lists = std::ranges::all_of(type, [](char letter) { return letter < 'A' || letter > 'Z'; });
  return lists ? owned(words(type, "|")) : Strings();
}

FlagOutline outline_option(const CLI::Option& option) {
  FlagOutline flag{.type = option.get_type_name(),
                   .help = option.get_description(),
                   .variable = option.get_envname(),
                   .choices = choices_in(option.get_type_name()),
                   .required = option.get_required(),
                   .repeats = option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (flag.names.empty() && flag.choices.empty()) flag.type = option.get_name();
  return flag;
}

CommandOutline outline_app(const CLI::App& app) {
  CommandOutline command{.name = app.get_name(), .description = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    (option->nonpositional() ? command.flags : command.positionals).push_back(outline_option(*option));
  }
  for (const CLI::App* inner : app.get_subcommands(nullptr)) {
    if (!inner->get_group().empty()) command.commands.push_back(outline_app(*inner));
  }
  return command;
}

// Corrects the name in an error of CLI11, which calls a hidden flag "", and names the flag even when the bad
// value came from its environment variable.
std::string name_the_source(const CLI::App& app, std::string_view message) {
  if (!app.get_subcommands().empty()) return name_the_source(*app.get_subcommands().front(), message);
  const auto [blamed, cause] = cut(message, ": ");
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_name() != blamed || option->count() == 0 || option->get_lnames().empty() ||
        option->get_callback_run())
      continue;
    const std::string& variable = option->get_envname();
    const bool is_inherited = !variable.empty() && own_variable(variable.c_str()) == option->results().back();
    return fmt::format("{}: {}", is_inherited ? variable : "--" + option->get_lnames().front(), cause);
  }
  return std::string(message);
}

// A command with an action of its own gives way to its subcommand, which would not see its arguments.
void choose_action(const CLI::App& command, const Arguments::Action& action, Arguments::Action& chosen) {
  if (command.get_subcommands().empty()) {
    chosen = action;
    return;
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() > 0 && option->get_name() != "--debug")
      throw CLI::ValidationError(fmt::format("`{}` must follow `{}` directly",
                                             command.get_subcommands().front()->get_name(),
                                             command.get_name()));
  }
}

void declare_debug(CLI::App& app) {
  app.add_flag_callback(
      "--debug", [] { enable_debug(); },
      "Show each worker and driver call, with its time, on standard error");
  for (CLI::App* command : app.get_subcommands(nullptr)) declare_debug(*command);
}

void declare_program(const Program& program, CLI::App& app, Arguments::Action& chosen) {
  app.set_version_flag("--version", "", "Print the version");
  app.footer(
      "Exit codes: 0 fine or warnings only, 1 a problem was found, 2 bad usage or input, 3 could not tell.");
  program.declare({app, chosen});
  declare_debug(app);
}

}  // namespace

Flag Flag::excludes(Flag other) { return Flag(option_->excludes(other.option_)); }
Flag Flag::needs(Flag other) { return Flag(option_->needs(other.option_)); }
Flag Flag::required() { return Flag(option_->required()); }
Flag Flag::from_environment(const std::string& variable) { return Flag(option_->envname(variable)); }
Flag Flag::hidden() { return Flag(option_->group("")); }

Arguments Arguments::command(const std::string& name, const std::string& description, const Action& action) {
  CLI::App* command = app_->require_subcommand(0, 1)->add_subcommand(name, description);
  if (action)
    command->callback([command, chosen = chosen_, action] { choose_action(*command, action, *chosen); });
  return {*command, *chosen_};
}

Arguments Arguments::hidden() { return {*app_->group(""), *chosen_}; }

CommandOutline Arguments::outline() const { return outline_app(*app_); }

Flag Arguments::flag(const std::string& names, bool& value, const std::string& help) {
  return Flag(app_->add_flag(names, value, help));
}

Flag Arguments::custom_flag(const std::string& names, const Taker& take, const std::string& help) {
  return Flag(app_->add_flag(names, help)
                  ->check(CLI::Validator([take](const std::string& text) { return take(text); }, "")));
}

Flag Arguments::custom(const std::string& names, const std::string& type, const Taker& take,
                       const std::string& help) {
  CLI::Option* option =
      app_->add_option(names, CLI::callback_t([](const CLI::results_t&) { return true; }), help);
  return Flag(option->type_name(type)->check(
      CLI::Validator([take](const std::string& text) { return take(text); }, "")));
}

Flag Arguments::text(const std::string& names, const std::string& type, std::string& value,
                     const std::string& help) {
  const auto take = [&value](const std::string& text) {
    value = text;
    return text.empty() ? "the value is empty" : "";
  };
  return custom(names, type, take, help);
}

Flag Arguments::list(const std::string& names, const std::string& type, Strings& values,
                     const std::string& help) {
  const auto take = [&values](const CLI::results_t& words) {
    values = words;
    return true;
  };
  CLI::Option* option = app_->add_option(names, CLI::callback_t(take), help)->type_name(type);
  return Flag(option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
                  ->expected(1, names.starts_with('-') ? 1 : -1)
                  ->allow_extra_args(!names.starts_with('-')));
}

Flag Arguments::choice(const std::string& names, const Strings& choices, std::string& value,
                       const std::string& help) {
  const auto take = [&value, choices](const std::string& text) {
    value = text;
    return has(choices, text) ? "" : fmt::format("'{}' is not one of {}", text, join(choices));
  };
  return custom(names, join(choices, "|"), take, help);
}

Flag Arguments::seconds(const std::string& names, double& value, const std::string& help) {
  const auto take = [&value](const std::string& text) {
    const bool fits = CLI::detail::lexical_cast(text, value) && value >= 0.1 && value <= 86400;
    return fits ? "" : fmt::format("'{}' is not a number of seconds from 0.1 to 86400", text);
  };
  return custom(names, "SECONDS", take, help);
}

int print_version() { return print(fmt::format("gpunode {}\n", build_version()), kExitFine); }

CommandOutline outline_of(const Program& program) {
  CLI::App app(program.description, program.name);
  Arguments::Action chosen;
  declare_program(program, app, chosen);
  return outline_app(app);
}

int run_program(const Program& program, int argc, char** argv) {
  CLI::App app(program.description, program.name);
  Arguments::Action chosen;
  declare_program(program, app, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion&) {
    return print_version();
  } catch (const CLI::CallForHelp&) {
    return print(app.help(), kExitFine);
  } catch (const CLI::ExtrasError&) {
    const Strings extras = app.remaining(true);
    return print_error(fmt::format("'{}' is not a command or flag here. See `{} --help`.",
                                   extras.empty() ? "" : extras.front(), chosen_words(app)),
                       kExitUsage);
  } catch (const CLI::ParseError& error) {
    return print_error(
        fmt::format("{}. See `{} --help`.", name_the_source(app, error.what()), chosen_words(app)),
        kExitUsage);
  }
  return chosen ? chosen() : print(app.help(), kExitUsage);
}

}  // namespace gpunode
