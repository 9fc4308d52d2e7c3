#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>

#include "base/atomic_write.h"
#include "base/format.h"
#include "base/output_path.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace gpunode {

Result<std::string> read_all(int fd, std::string_view name, size_t limit) {
  std::string text;
  std::array<char, 16384> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
  while (text.size() <= limit) {
    const ssize_t count = ::read(fd, chunk.data(), chunk.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR) return fail_errno(name);
    if (count > 0) text.append(chunk.data(), static_cast<size_t>(count));
  }
  return fail(fmt::format("{}: larger than the limit of {}", name, format_bytes(limit)), EFBIG);
}

Result<void> write_all(int fd, std::string_view name, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = ::write(fd, data.data(), data.size());
    if (count < 0 && errno != EINTR) return fail_errno(name);
    if (count > 0) data.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

Result<std::string> read_input(const std::string& path, size_t limit) {
  if (path == "-") return read_all(STDIN_FILENO, "standard input", limit);
  // A FIFO without a writer would block the open; opened this way, it reads as empty.
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0) return fail_errno(path);
  return read_all(file.get(), path, limit);
}

Result<std::string> read_link_at(int directory, const std::string& name, std::string_view path) {
  std::array<char, PATH_MAX> target;  // NOLINT(cppcoreguidelines-pro-type-member-init): readlinkat() fills it
  const ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
  if (size < 0) return fail_errno(path);
  return std::string(target.data(), static_cast<size_t>(size));
}

Result<void> write_atomically(const std::string& path, std::string_view data, MakeParents make_parents) {
  const Result<OutputPlace> place = open_output_path(path, make_parents);
  if (!place) return fail(place.error());
  if (place->stream) return write_all(place->stream.get(), path, data);
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return replace_file_at(
      place->directory, place->name, path, data,
      {.mode = 0666U & ~mask, .flush = true, .keep_attributes = KeepAttributes::if_permitted});
}

}  // namespace gpunode
