#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/format.h"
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

Result<void> write_atomically(const std::string& path, std::string_view data) {
  struct stat old {};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const UniqueFd stream(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!stream) return fail_errno(path);
    return write_all(stream.get(), path, data);
  }
  std::array<char, PATH_MAX> resolved{};
  const std::string target =
      exists && ::realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
  std::string temporary = target + ".XXXXXX";
  const UniqueFd file(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) return fail_errno(path);

  const mode_t mask = ::umask(0);
  ::umask(mask);
  // Only root may give a file away; for anyone else the new file stays theirs.
  const bool owned = !exists || ::fchown(file.get(), old.st_uid, old.st_gid) == 0 || errno == EPERM;
  Result<void> written = owned ? write_all(file.get(), path, data) : fail_errno(path);
  if (written && (::fchmod(file.get(), exists ? old.st_mode & 07777U : 0666U & ~mask) != 0 ||
                  ::fsync(file.get()) != 0 || ::rename(temporary.c_str(), target.c_str()) != 0)) {
    written = fail_errno(path);
  }
  if (!written) ::unlink(temporary.c_str());
  return written;
}

}  // namespace gpunode
