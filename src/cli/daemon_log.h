#pragma once

#include <string>

// A daemon's lines on standard error, from any thread. If nothing reads them, as when the journal stalls,
// they are counted and dropped: the log must not hold up a reading or a withdrawal. An empty line only writes
// what is held.
namespace gpunode {

void log_text(const std::string& line);
void log_json(const std::string& line);

}  // namespace gpunode
