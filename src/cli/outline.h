#pragma once

#include <string>
#include <vector>

#include "base/text.h"

// The declared commands and flags as plain data, for the manual and for completion. Hidden ones are left out.
namespace gpunode {

struct FlagOutline {
  Strings names;     // "-o" and "--output"; none for a positional argument
  std::string type;  // "FILE" or "text|json"; empty for a flag that takes no value
  std::string help;
  std::string variable;  // the environment variable that can set it
  Strings choices;
  bool required = false;
  bool repeats = false;
};

struct CommandOutline {
  std::string name, description;
  std::vector<FlagOutline> flags, positionals;
  std::vector<CommandOutline> commands;
};

}  // namespace gpunode
