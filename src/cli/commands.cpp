#include "cli/commands.h"

#include <array>

namespace gpunode {
namespace {

struct NamedCommand {
  std::string_view name;
  void (*declare)(Arguments);
};
constexpr std::array kNamedCommands = {
    NamedCommand{"agent", declare_agent},
    NamedCommand{"cdi", declare_cdi},
    NamedCommand{"check", declare_check},
    NamedCommand{"cleanup", declare_cleanup},
    NamedCommand{"controller", declare_controller},
    NamedCommand{"doctor", declare_doctor},
    NamedCommand{"drop-in", declare_drop_in},
    NamedCommand{"explain", declare_explain},
    NamedCommand{"fleet", declare_fleet},
    NamedCommand{"gpus", declare_gpus},
    NamedCommand{"history", declare_history},
    NamedCommand{"metrics", declare_metrics},
    NamedCommand{"mig", declare_mig},
    NamedCommand{"mps", declare_mps},
    NamedCommand{"nics", declare_nics},
    NamedCommand{"prepare", declare_prepare},
    NamedCommand{"probe", declare_probe},
    NamedCommand{"ps", declare_ps},
    NamedCommand{"release", declare_release},
    NamedCommand{"repair", declare_repair},
    NamedCommand{"runtime", declare_runtime},
    NamedCommand{"slurm", declare_slurm},
    NamedCommand{"snapshot", declare_snapshot},
    NamedCommand{"validate", declare_validate},
};

}  // namespace

void declare_commands(Arguments program) {
  for (const NamedCommand& command : kNamedCommands) command.declare(program);
  declare_manual(program);  // these describe all the others, and so never come alone
}

std::function<void(Arguments)> declaration_for(std::string_view first_word) {
  for (const NamedCommand& command : kNamedCommands) {
    if (command.name == first_word) return command.declare;
  }
  return declare_commands;
}

}  // namespace gpunode
