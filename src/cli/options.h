#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/text.h"

namespace gpunode {

constexpr int kExitFine = 0;
constexpr int kExitProblem = 1;
constexpr int kExitUsage = 2;
constexpr int kExitUnknown = 3;

// The command line, parsed. Each command reads the fields that it has flags for.
struct Options {
  std::string root = "/";
  std::string driver_root;
  double timeout_seconds = 10;
  bool json = false;

  std::optional<int> pid;
  std::string container, pod;
  std::string from;  // doctor: a snapshot to read
  std::string file;  // snapshot: where to write
  Strings words;     // explain
  bool holders = false, watch = false;
  double interval_seconds = 1;
};

}  // namespace gpunode
