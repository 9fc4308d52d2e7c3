#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace gpunode {

// Of this process. `usual` stands in for one that is unset or empty.
inline std::string own_variable(const char* name, std::string_view usual = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one beside a thread
  return std::string(value != nullptr && *value != '\0' ? value : usual);
}

}  // namespace gpunode
