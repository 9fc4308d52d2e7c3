#pragma once

#include <optional>
#include <string>

namespace gpunode {

// A file's text before and after; nothing where the file does not exist.
struct FileEdit {
  std::string path;
  std::optional<std::string> before, after;
};

// The diff has no context lines, and hides the values of a line that names a credential: these files hold
// registry passwords.
std::string unified_diff(const FileEdit& edit);

}  // namespace gpunode
