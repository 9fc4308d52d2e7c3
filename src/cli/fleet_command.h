#pragma once

#include <string>

#include "cli/arguments.h"
#include "cli/terminal.h"
#include "fleet/fleet.h"

namespace gpunode {

struct FleetOutput {
  std::string format = "text";
  std::string html_file;
};

// --output and --html.
void declare_fleet_output(Arguments command, FleetOutput& output);
// Returns the exit code.
int show_fleet(const Fleet& fleet, const FleetOutput& output);

std::string render_fleet(const Terminal& terminal, const Fleet& fleet);

}  // namespace gpunode
