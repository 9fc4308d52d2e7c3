#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "base/path.h"
#include "base/unique_fd.h"
#include "fleet/fleet.h"
#include "snapshot/import/capture.h"

namespace gpunode {
namespace {

constexpr int kDeepestDirectory = 8;

// "out/gpu01" for out/gpu01.txt.gz
std::string without_endings(std::string_view path) {
  if (path == kStandardInput) return "stdin";
  for (const std::string_view ending : {".gz", ".txt", ".xml", ".log", ".out"}) {
    if (path.ends_with(ending)) path.remove_suffix(ending.size());
  }
  return std::string(path);
}

// Reads a line at a time, so that memory grows with the number of nodes, and not with the size of their
// answers.
Result<void> feed_lines(TextStream& stream, GatheredInput& input) {
  if (contains(stream.start(), std::string_view("\0", 1))) return fail("it is not text");
  const auto take = [&](std::string_view line) {
    return input.within_limits(line.size()).map([&] {
      input.take_line(line.substr(0, line.size() - (line.ends_with('\n') ? 1 : 0)));
    });
  };
  return stream.for_each_line(take, kMostUnfinished + 1).and_then([&] { return input.within_limits(); });
}

class FleetReader {
 public:
  explicit FleetReader(Policy policy) : policy_(std::move(policy)) {}

  void read_path(const std::string& path, int depth) {
    if (path == "-" && depth == 0) return read_stream(TextStream::open(path), std::string(kStandardInput));
    // A FIFO without a writer would block the open; opened this way, it reads as empty.
    UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    struct stat info {};
    if (!file || ::fcntl(file.get(), F_SETFL, 0) != 0 || ::fstat(file.get(), &info) != 0)
      return skipped_.push_back({path, std::generic_category().message(errno)});
    if (S_ISDIR(info.st_mode)) return read_directory(path, std::move(file), info, depth);
    if (depth > 0 && !S_ISREG(info.st_mode)) return skipped_.push_back({path, "it is not a regular file"});
    read_stream(TextStream::open(std::move(file)), path);
  }

  Fleet finish(const Strings& expected) {
    for (auto& [name, answer] : unnamed_) {
      // Use the file's name only if it is unique: each node's file may have the same name in its own
      // directory.
      if (unnamed_.count(name) == 1) answer.node = name;
      roll_.add_answer("", answer);
    }
    for (const std::string& host : expected)
      roll_.add_reason(host, "nothing came from it", RollCall::Priority::expected);
    return group_fleet(std::move(roll_), std::move(skipped_), policy_);
  }

 private:
  void read_stream(Result<TextStream> stream, const std::string& source) {
    if (!stream) return skipped_.push_back({source, stream.error().message});
    if (capture_kind(stream->start()) != CaptureKind::none) return take_capture(*stream, source);
    GatheredInput input(source, roll_, skipped_, policy_);
    const Result<void> fed = feed_lines(*stream, input);
    if (fed) return input.finish();
    roll_.end_input();
    skipped_.push_back({source, fed.error().message});
  }

  // nvidia-smi's output has no host name, so the node is named after the file.
  void take_capture(TextStream& stream, const std::string& source) {
    Result<Snapshot> snapshot = read_capture(stream);
    if (!snapshot) return skipped_.push_back({source, snapshot.error().message});
    NodeAnswer answer = answer_of(std::move(*snapshot), policy_);
    if (!answer.node.empty()) return roll_.add_answer("", std::move(answer));
    answer.node = without_endings(source);
    unnamed_.emplace(base_name(answer.node), answer);
  }

  void read_directory(const std::string& path, UniqueFd file, const struct stat& info, int depth) {
    if (!directories_.emplace(info.st_dev, info.st_ino).second) return;
    if (depth == kDeepestDirectory) return skipped_.push_back({path, "the directory lies too deep"});
    const auto close = [](DIR* open) { ::closedir(open); };
    const std::unique_ptr<DIR, decltype(close)> directory(::fdopendir(file.release()));
    Strings names;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this function's own
    while (const dirent* entry = directory ? ::readdir(directory.get()) : nullptr) {
      const std::string_view name = static_cast<const char*>(entry->d_name);
      // The HTML page may have been written beside the reports.
      if (!name.starts_with('.') && !name.ends_with(".html")) names.emplace_back(name);
    }
    if (names.empty()) skipped_.push_back({path, "the directory is empty"});
    std::ranges::sort(names);
    for (const std::string& name : names) read_path(join_path(path, name), depth + 1);
  }

  Policy policy_;
  RollCall roll_;
  std::vector<SkippedInput> skipped_;
  std::multimap<std::string, NodeAnswer> unnamed_;  // by file name
  std::set<std::pair<dev_t, ino_t>> directories_;
};

}  // namespace

Fleet read_fleet(const Strings& paths, const Strings& expected, const Policy& policy) {
  FleetReader reader(policy);
  for (const std::string& path : paths) reader.read_path(path, 0);
  return reader.finish(expected);
}

}  // namespace gpunode
