#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/file.h"
#include "base/path.h"
#include "base/unique_fd.h"
#include "fleet/fleet.h"

namespace gpunode {
namespace {

constexpr size_t kChunkSize = size_t{64} << 10U;
constexpr int kDeepestFolder = 8;

// Appends what one read gives, and answers with how much that was.
Result<size_t> read_more(int fd, std::string& buffer) {
  std::array<char, kChunkSize> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, chunk.data(), chunk.size()));
  if (count < 0) return fail_errno("cannot read it");
  buffer.append(chunk.data(), static_cast<size_t>(count));
  return static_cast<size_t>(count);
}

Result<void> feed_utf16(int fd, const std::string& start, GatheredInput& input) {
  const Result<std::string> rest = read_all(fd, "as UTF-16", kMostUnfinished);
  if (!rest) return fail(rest.error());
  const std::string text = normalize_text(start + *rest);
  for (const std::string_view line : split(text, '\n')) input.take_line(line);
  return input.within_limits();
}

// A line at a time, so that memory follows the number of nodes and not the size of their answers.
Result<void> feed_lines(int fd, GatheredInput& input) {
  std::string buffer;
  Result<size_t> fresh = read_more(fd, buffer);
  if (buffer.starts_with("\xff\xfe") || buffer.starts_with("\xfe\xff")) return feed_utf16(fd, buffer, input);
  if (contains(buffer, std::string_view("\0", 1))) return fail("it is not text");
  for (; fresh && *fresh > 0; fresh = read_more(fd, buffer)) {
    size_t start = 0;
    for (size_t end = buffer.find('\n', buffer.size() - *fresh); end != std::string::npos;
         end = buffer.find('\n', start)) {
      input.take_line(std::string_view(buffer).substr(start, end - start));
      start = end + 1;
    }
    buffer.erase(0, start);
    if (Result<void> fits = input.within_limits(buffer.size()); !fits) return fits;
  }
  if (!fresh) return fail(fresh.error());
  if (!buffer.empty()) input.take_line(buffer);
  return input.within_limits();
}

class FleetReader {
 public:
  void read_path(const std::string& path, int depth) {
    if (path == "-" && depth == 0) return read_stream(STDIN_FILENO, std::string(kStandardInput));
    // A FIFO without a writer would block the open; opened this way, it reads as empty.
    UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    struct stat info {};
    if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0 || ::fstat(file.get(), &info) != 0)
      return skipped_.push_back({path, std::generic_category().message(errno)});
    if (S_ISDIR(info.st_mode)) return read_folder(path, std::move(file), info, depth);
    if (depth > 0 && !S_ISREG(info.st_mode)) return skipped_.push_back({path, "it is not a regular file"});
    read_stream(file.get(), path);
  }

  Fleet finish(const Strings& expected) {
    for (const std::string& host : expected)
      roll_.add_remark(host, "nothing came from it", RollCall::Weight::expected);
    return group_fleet(roll_.finish(), std::move(skipped_));
  }

 private:
  void read_stream(int fd, const std::string& source) {
    GatheredInput input(source, roll_, skipped_);
    const Result<void> fed = feed_lines(fd, input);
    if (fed) return input.finish();
    roll_.end_input();
    skipped_.push_back({source, fed.error().message});
  }

  void read_folder(const std::string& path, UniqueFd file, const struct stat& info, int depth) {
    if (!folders_.emplace(info.st_dev, info.st_ino).second) return;
    if (depth == kDeepestFolder) return skipped_.push_back({path, "the folder lies too deep"});
    const auto close = [](DIR* open) { ::closedir(open); };
    const std::unique_ptr<DIR, decltype(close)> folder(::fdopendir(file.release()));
    Strings names;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this function's own
    while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
      const std::string_view name = static_cast<const char*>(entry->d_name);
      // The page may have been written beside the reports.
      if (!name.starts_with('.') && !name.ends_with(".html")) names.emplace_back(name);
    }
    if (names.empty()) skipped_.push_back({path, "the folder is empty"});
    std::ranges::sort(names);
    for (const std::string& name : names) read_path(join_path(path, name), depth + 1);
  }

  RollCall roll_;
  std::vector<SkippedInput> skipped_;
  std::set<std::pair<dev_t, ino_t>> folders_;
};

}  // namespace

Fleet read_fleet(const Strings& paths, const Strings& expected) {
  FleetReader reader;
  for (const std::string& path : paths) reader.read_path(path, 0);
  return reader.finish(expected);
}

}  // namespace gpunode
