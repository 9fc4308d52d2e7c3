#include "driver/nvml_library.h"

#include <dlfcn.h>

#include "base/format.h"

namespace gpunode {

Result<void*> load_library(const Host& host, const std::string& path) {
  Result<UniqueFd> file = host.open_regular(path);
  if (!file) return fail(file.error());
  // Load by descriptor, so that links resolve inside the root. The descriptor is never closed: the loader
  // identifies a library by this name, and would mistake the next file with the same number for it.
  const std::string name = fmt::format("/proc/self/fd/{}", file->release());
  void* library = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr) return library;
  const char* cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
  return fail(
      fmt::format("cannot load {}: {}", path, replace_all(replace_all(cause, name + ": ", ""), name, path)));
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

}  // namespace gpunode
