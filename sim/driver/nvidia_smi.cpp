#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <span>

// A simulated nvidia-smi, which can only reset GPUs. Like the real one, it asks the loader for NVML by name.
int main(int argc, char** argv) {
  const std::span arguments(argv, static_cast<size_t>(argc));
  if (argc != 4 || std::strcmp(arguments[1], "--gpu-reset") != 0 || std::strcmp(arguments[2], "-i") != 0) {
    std::puts("The simulated nvidia-smi takes only: --gpu-reset -i GPU[,GPU...]");
    return 2;
  }
  void* library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* symbol = library != nullptr ? ::dlsym(library, "gpusim_reset") : nullptr;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym
  auto* reset = reinterpret_cast<int (*)(const char*)>(symbol);
  if (reset == nullptr) {
    constexpr int kLibraryNotFound = 12;
    std::puts("The simulated nvidia-smi could not load the simulated libnvidia-ml.so.1");
    return kLibraryNotFound;
  }
  char* rest = arguments[3];
  while (const char* gpu = ::strsep(&rest, ",")) {
    if (const int code = reset(gpu); code != 0) return code;
  }
  return 0;
}
