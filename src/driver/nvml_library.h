#pragma once

#include <string>

#include "driver/nvml_api.h"
#include "host/host.h"

namespace gpunode {

// Loads a library of the node for the life of this process. Only a worker may call it.
[[nodiscard]] Result<void*> load_library(const Host& host, const std::string& path);
void* find_symbol(void* library, const char* name);

template <class Signature>
struct DriverFunction {
  DriverFunction(void* library, const char* symbol)
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym
      : name(symbol), pointer(reinterpret_cast<Signature*>(find_symbol(library, symbol))) {}

  const char* name;
  Signature* pointer;  // null when this driver lacks it
};

namespace nvml {

struct Library {
  void* handle = nullptr;
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define GPUNODE_DECLARE(symbol, ...) DriverFunction<Status(__VA_ARGS__)> symbol{handle, #symbol};
  GPUNODE_NVML_FUNCTIONS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE
};

}  // namespace nvml
}  // namespace gpunode
