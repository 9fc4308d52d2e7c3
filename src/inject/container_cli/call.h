#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "base/text.h"

// The command line of nvidia-container-cli.
namespace gpunode {

struct ContainerCliCall {
  std::string command;  // "configure", "list", "info", "version" or "help"
  std::optional<std::string> driver_root;
  bool debug = false;

  std::string rootfs;
  std::optional<int> pid;
  Strings devices, requirements, imex_channels;
  Strings flags;  // the long names of the command's other options: "compute", "libraries", "csv"
};

// `words` are without the program's name.
[[nodiscard]] Result<ContainerCliCall> parse_container_cli(const Strings& words);

}  // namespace gpunode
