#pragma once

#include <string>

#include "base/file.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace gpunode {

// Where a path that the user named for output leads: a stream, or else an entry of a directory.
struct OutputPlace {
  UniqueFd stream;  // open for writing: a pipe, a device, or a descriptor such as /dev/stdout
  UniqueFd directory;
  std::string name;  // a regular file, or nothing yet
};

// Opens the path one component at a time, so that no link can be swapped in after its check. For root, a link
// that another user owns is an error (EACCES): that user could point it at any file of the machine.
[[nodiscard]] Result<OutputPlace> open_output_path(const std::string& path, MakeParents make_parents);

}  // namespace gpunode
