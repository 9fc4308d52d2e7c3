#pragma once

#include <chrono>
#include <cstdint>
#include <string>

// A daemon's lines on standard error, from any thread. Logging never waits: while nothing reads the log, as
// when the journal stalls, some lines are held, and the rest are counted and dropped.
namespace gpunode {

enum class LogFormat : uint8_t { text, json };

void set_log_format(LogFormat format);
void log_line(const std::string& line);
// Writes the lines that are held. It waits this long for room each time.
void flush_log(std::chrono::milliseconds timeout = {});

}  // namespace gpunode
