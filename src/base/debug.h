#pragma once

#include <string_view>

#include "base/clock.h"

// The lines that --debug writes to standard error. A worker's lines pass through its parent.
namespace gpunode {

constexpr std::string_view kDebugPrefix = "gpunode: debug: ";

// Call it before any thread starts. Times count from `origin`, and each line starts with `source`.
void enable_debug(Clock::time_point origin = Clock::now(), std::string_view source = "");
bool is_debugging();
Clock::time_point debug_origin();
// Does nothing without --debug.
void debug(std::string_view line);
double milliseconds_since(Clock::time_point start);

}  // namespace gpunode
