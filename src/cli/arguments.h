#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

// Lets each command declare its own flags, while CLI11's large header stays in one source file.
namespace gpunode {

struct CommandOutline;

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag excludes(Flag other);
  Flag needs(Flag other);
  Flag required();
  Flag from_environment(const std::string& variable);
  Flag hidden();

 private:
  CLI::Option* option_;
};

// `names` is "-o,--output", or "FILE" for a positional argument. `type` is the value's name in the help.
class Arguments {
 public:
  using Action = std::function<int()>;
  // Takes a value. Returns what is wrong with it, or "".
  using Taker = std::function<std::string(const std::string&)>;

  Arguments(CLI::App& app, Action& chosen) : app_(&app), chosen_(&chosen) {}

  // A command without an action is a group of subcommands.
  Arguments command(const std::string& name, const std::string& description, const Action& action = nullptr);
  // What runs when no command is named.
  void by_default(Action action) { *chosen_ = std::move(action); }
  // Leaves this command out of the help, the manual and completion.
  Arguments hidden();
  // Everything that has been declared in this command so far.
  [[nodiscard]] CommandOutline outline() const;

  Flag flag(const std::string& names, bool& value, const std::string& help);
  // An empty value is refused: it is most likely a script's unset variable.
  Flag text(const std::string& names, const std::string& type, std::string& value, const std::string& help);
  Flag list(const std::string& names, const std::string& type, Strings& values, const std::string& help);
  Flag choice(const std::string& names, const Strings& choices, std::string& value, const std::string& help);
  Flag seconds(const std::string& names, double& value, const std::string& help);
  Flag custom(const std::string& names, const std::string& type, const Taker& take, const std::string& help);
  // `--name` is taken as "true", and `--name=VALUE` as that value.
  Flag custom_flag(const std::string& names, const Taker& take, const std::string& help);

 private:
  CLI::App* app_;
  Action* chosen_;
};

struct Program {
  std::string name, description;
  std::function<void(Arguments)> declare;
};

// Parses the command line and runs the chosen action. Returns the exit code.
int run_program(const Program& program, int argc, char** argv);
CommandOutline outline_of(const Program& program);
int print_version();

}  // namespace gpunode
