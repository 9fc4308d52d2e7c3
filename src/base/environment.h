#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace gpunode {

// Of this process. `usual` stands in for one that is unset or empty.
inline std::string own_variable(const char* name, std::string_view usual = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one beside a thread
  return std::string(value != nullptr && *value != '\0' ? value : usual);
}

// All of this process's variables, as "NAME=value".
inline std::vector<std::string> own_assignments() {
  std::vector<std::string> assignments;
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    assignments.emplace_back(*entry);
  return assignments;
}

}  // namespace gpunode
