#pragma once

#include "cli/options.h"

// Each returns the exit code.
namespace gpunode {

int run_command_line(int argc, char** argv);

int run_doctor(const Options& options);
int run_explain(const Options& options);
int run_snapshot(const Options& options);
int run_gpus(const Options& options);
int run_ps(const Options& options);

}  // namespace gpunode
