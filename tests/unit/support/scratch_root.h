#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

// A temporary directory that stands for a machine. Paths are that machine's own.
class ScratchRoot {
 public:
  ScratchRoot() {
    if (::mkdtemp(directory_.data()) == nullptr) std::abort();
  }
  ScratchRoot(const ScratchRoot&) = delete;
  ScratchRoot(ScratchRoot&&) = delete;
  ScratchRoot& operator=(const ScratchRoot&) = delete;
  ScratchRoot& operator=(ScratchRoot&&) = delete;
  ~ScratchRoot() {
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  [[nodiscard]] std::string real(std::string_view path = "") const { return directory_ + std::string(path); }
  void write(std::string_view path, std::string_view bytes) const {
    std::ofstream(make_room(path), std::ios::binary) << bytes;
  }
  void link(std::string_view path, std::string_view target) const {
    std::filesystem::create_symlink(target, make_room(path));
  }

 private:
  [[nodiscard]] std::filesystem::path make_room(std::string_view path) const {
    std::filesystem::path place = real(path);
    std::filesystem::create_directories(place.parent_path());
    std::filesystem::remove(place);
    return place;
  }

  std::string directory_ = std::filesystem::temp_directory_path() / "gpunode-test-XXXXXX";
};

// 0 and "" for a success, so that one comparison covers both outcomes.
template <class T>
int code_of(const Result<T>& result) {
  return result ? 0 : result.error().code;
}
template <class T>
std::string message_of(const Result<T>& result) {
  return result ? "" : result.error().message;
}

}  // namespace gpunode
