#pragma once

#include <string>

#include "base/text.h"

namespace gpunode {

// What matters to the shim in a command line meant for runc or crun.
struct RuntimeCall {
  bool creates = false;  // `create` or `run`
  std::string bundle = ".";
  std::string log_path;
  bool logs_json = false;
};

// `words` are those after the program's name.
RuntimeCall parse_runtime_call(const Strings& words);
// Engines show the last error of this log when a container cannot be created.
void log_error(const RuntimeCall& call, std::string_view message);

}  // namespace gpunode
