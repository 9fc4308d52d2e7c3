#include "checks/nccl_library.h"

#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "host/loader.h"

namespace gpunode {
namespace {

// Loaded by descriptor, a library cannot find the others in its directory, and gpunode's image has no
// libstdc++. The node's copies stand in, except for glibc, which a process can have only once.
Result<void*> load_with_needs(const Host& host, const std::string& path, unsigned depth) {
  Result<void*> library = load_library(host, path);
  if (library || depth == 0) return library;
  const Loader loader(host, {{"LD_LIBRARY_PATH", parent_of(host.resolve(path).value_or(path))}});
  for (const std::string& name : read_elf(host, path).value_or(Elf()).needed) {
    const std::string_view stem = cut(name, ".so").first;
    if (has({"libc", "libm", "libdl", "librt", "libpthread", "libcuda"}, stem) || stem.starts_with("ld-"))
      continue;
    if (const Result<LoadedLibrary> found = loader.find(name))
      std::ignore = load_with_needs(host, found->path, depth - 1);
  }
  return load_library(host, path);
}

}  // namespace

std::string NcclLibrary::describe_error(std::string_view call, Status status) const {
  const char* detail = ncclGetLastError.pointer != nullptr ? ncclGetLastError.pointer(nullptr) : nullptr;
  const std::string more = detail != nullptr ? shorten(join(owned(words(detail)), " "), 200) : "";
  return fmt::format("{} returned {}, {}{}", call, status, require(ncclGetErrorString)(status),
                     more.empty() ? "" : ": " + more);
}

Result<NcclLibrary> load_nccl(const Host& host, const std::string& path) {
  return load_with_needs(host, path, 2).map([](void* handle) { return NcclLibrary{.handle = handle}; });
}

}  // namespace gpunode
