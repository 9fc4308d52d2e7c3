#include "state.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace sim {

void StateFile::open(std::string_view path) {
  if (path.size() >= path_.size()) return;
  std::memcpy(path_.data(), path.data(), path.size());
  const int file = ::open(path_.data(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  if (std::cmp_equal(::lseek(file, 0, SEEK_END), kSize)) {
    const void* mapped = ::mmap(nullptr, kSize, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) text_ = static_cast<const char*>(mapped);
  }
  ::close(file);
}

size_t StateFile::used() {
  size_t size = seen_.load(std::memory_order_acquire);
  if (text_ == nullptr || __atomic_load_n(text_ + size, __ATOMIC_ACQUIRE) == '\0') return size;
  // Stop after the last whole line, in case the scan ran into lines that are being added.
  const void* end = ::memrchr(text_, '\n', size + ::strnlen(text_ + size, kSize - 1 - size));
  if (end != nullptr) size = static_cast<size_t>(static_cast<const char*>(end) - text_) + 1;
  seen_.store(size, std::memory_order_release);
  return size;
}

const char* StateFile::look_up(std::string_view question) {
  const std::string_view text(text_, used());
  for (size_t at = text.rfind(question); at != std::string_view::npos; at = text.rfind(question, at - 1)) {
    if (at == 0 || text[at - 1] == '\n') return text_ + at + question.size();
  }
  return nullptr;
}

bool StateFile::append(std::string_view lines) {
  const int file = text_ != nullptr ? ::open(path_.data(), O_WRONLY | O_CLOEXEC) : -1;
  if (file < 0) return false;
  ::flock(file, LOCK_EX);
  const size_t end = used();
  const auto write = [&](size_t from, size_t count) {
    return std::cmp_equal(::pwrite(file, lines.data() + from, count, static_cast<off_t>(end + from)), count);
  };
  // Write the first byte last: until then, readers stop before these lines.
  const bool is_written = end + lines.size() < kSize && write(1, lines.size() - 1) && write(0, 1);
  ::close(file);
  return is_written;
}

void StateFile::hold(bool holds) {
  ::close(std::exchange(held_, holds ? ::open(path_.data(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1));
  struct flock lock {
    .l_type = F_RDLCK
  };
  ::fcntl(held_, F_OFD_SETLK, &lock);
}

bool StateFile::is_held() {
  const int file = ::open(path_.data(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct flock lock {
    .l_type = F_WRLCK
  };
  const bool is_locked = ::fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  ::close(file);
  return is_locked;
}

}  // namespace sim
