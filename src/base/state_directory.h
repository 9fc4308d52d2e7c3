#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

namespace gpunode {

// Where runs of gpunode leave short notes for each other, and take their locks: /run/gpunode for root, and
// /tmp/gpunode-UID for another user. A directory that anyone else owns or can write to is refused.
class StateDirectory {
 public:
  enum class Create : bool { no, yes };

  // `root` is the node's root directory.
  [[nodiscard]] static Result<StateDirectory> open(const UniqueFd& root, uid_t user, Create create);
  [[nodiscard]] static Result<StateDirectory> open(const std::string& root, uid_t user, Create create);

  [[nodiscard]] const std::string& path() const { return path_; }
  // "" if there is no such note.
  [[nodiscard]] std::string read_note(const std::string& name) const;
  [[nodiscard]] Result<void> write_note(const std::string& name, const std::string& text) const;
  // A file that only its owner can open, so nobody else can hold a lock on it.
  [[nodiscard]] Result<UniqueFd> open_lock_file(const std::string& name) const;

 private:
  StateDirectory(UniqueFd directory, std::string path)
      : directory_(std::move(directory)), path_(std::move(path)) {}

  UniqueFd directory_;
  std::string path_;
};

}  // namespace gpunode
