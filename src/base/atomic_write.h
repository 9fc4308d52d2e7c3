#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

// The one atomic writer: it fills a temporary file and renames it over the old one. It works in a directory
// that is already open, so the caller decides which links are followed: host/write.h for a node's files, and
// write_atomically() for a path that the user names. Each `path` here is only for error messages.
namespace gpunode {

// Whether the new file takes the old one's mode, owner and extended attributes.
enum class KeepAttributes : uint8_t {
  no,
  yes,
  if_permitted,  // a caller who may not set the old owner becomes the owner
};

struct WriteOptions {
  mode_t mode = 0644;  // unless the old file's mode is kept
  bool flush = false;  // to disk, so that the file survives a power loss
  KeepAttributes keep_attributes = KeepAttributes::no;
};

// A file named .gpunode-new, or .gpunode-new-N while other writers use the directory. It is locked while in
// use, so an unlocked one was left by a killed run, and create() removes it. No reader of *.yaml, *.json,
// *.toml or *.conf matches these names.
class TemporaryFile {
 public:
  // `directory` must outlive the result.
  [[nodiscard]] static Result<TemporaryFile> create(const UniqueFd& directory, std::string_view path);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile(TemporaryFile&&) noexcept = default;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  TemporaryFile& operator=(TemporaryFile&&) = delete;
  // Removes the file, unless it was renamed.
  ~TemporaryFile();

  [[nodiscard]] const UniqueFd& file() const { return file_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  // Closes file() first, because a program that is open for writing cannot be run.
  [[nodiscard]] Result<void> rename_to(const UniqueFd& directory, const std::string& name,
                                       std::string_view path);

 private:
  TemporaryFile(int directory, std::string name, UniqueFd file, UniqueFd lock);

  int directory_;
  std::string name_;
  UniqueFd file_, lock_;
};

// Replaces the entry `name` in one step or not at all. A link there is never followed. The temporary file
// goes in `staging` if that is given, which must be on the same mount.
[[nodiscard]] Result<void> replace_file_at(const UniqueFd& directory, const std::string& name,
                                           std::string_view path, std::string_view data,
                                           const WriteOptions& options, const UniqueFd* staging = nullptr);

// The same for a link or a device node. `create` makes it in `directory` under the name that it is passed,
// or returns false with errno set.
[[nodiscard]] Result<void> replace_entry_at(const UniqueFd& directory, const std::string& name,
                                            std::string_view path,
                                            const std::function<bool(const char* temporary)>& create);

}  // namespace gpunode
