#pragma once

#include <string>
#include <string_view>

#include "base/unique_fd.h"

// Remembers an unkillable worker for exactly as long as it exists, and writes nothing. The worker holds a
// socket; when it will not die, its parent gives that socket an abstract name, which later runs look for.
namespace gpunode {

// The same for every run that gives this job the same root folder, by whatever path.
std::string exclusive_key(std::string_view job, const std::string& root);

UniqueFd new_stuck_marker();
void mark_stuck(const UniqueFd& marker, std::string_view key);
// Only a marker of root or of this user counts, so nobody else can fake a hung driver.
bool is_marked_stuck(std::string_view key);

}  // namespace gpunode
