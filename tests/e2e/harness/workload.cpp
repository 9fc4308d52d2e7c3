// Stands for a CUDA program in a container. It asks the real loader for libcuda.so.1, writes which file it
// got to /tmp/libcuda, holds the devices named in its arguments, and waits to be ended.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

namespace {

std::string loaded_libcuda() {
  void* library = ::dlopen("libcuda.so.1", RTLD_LAZY);
  const link_map* entry = nullptr;
  if (library == nullptr || ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) != 0)
    return "none";
  return std::filesystem::canonical(entry->l_name);
}

}  // namespace

int main(int argc, char** argv) {
  // With no kernel module behind the devices, only O_PATH opens them.
  for (const char* device : std::span(argv, static_cast<size_t>(argc)).subspan(1)) ::open(device, O_PATH);
  std::ofstream("/tmp/libcuda") << loaded_libcuda() << '\n';
  // The first process of a PID namespace ignores the signals that it does not handle.
  if (std::signal(SIGTERM, ::_exit) == SIG_ERR) return 1;
  ::pause();
}
