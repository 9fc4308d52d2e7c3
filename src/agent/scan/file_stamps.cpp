#include "agent/scan/file_stamps.h"

#include "base/format.h"

namespace gpunode {

std::string stamp_of(const Host& host, const std::string& path) {
  const Result<FileInfo> file = host.stat(path);
  if (!file) return {};
  // The times of the kernel's own files move without a cause.
  return file->is_regular() ? fmt::format("{} {} {}", file->inode, file->modified, file->size)
                            : std::to_string(file->inode);
}

}  // namespace gpunode
