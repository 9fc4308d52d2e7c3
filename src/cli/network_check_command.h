#pragma once

#include "cli/arguments.h"
#include "cli/terminal.h"
#include "network_check/verdicts.h"

namespace gpunode {

// `check network`.
void declare_network_check(Arguments check);
std::string render_network_check(const Terminal& terminal, const NetworkRun& run, const Judgement& judgement);

}  // namespace gpunode
