#include "cli/writable_path.h"

#include <sys/stat.h>

#include "base/atomic_write.h"
#include "base/output_path.h"

namespace gpunode {

Result<void> check_writable(const std::string& path) {
  struct stat info {};
  // The reader of a pipe would take a trial for the file.
  if (::stat(path.c_str(), &info) == 0 && S_ISFIFO(info.st_mode)) return {};
  const Result<OutputPlace> place = open_output_path(path, MakeParents::no);
  if (!place) return fail(place.error());
  if (place->stream) return {};
  return TemporaryFile::create(place->directory, path).map([](const TemporaryFile&) {});
}

}  // namespace gpunode
