#include "host/kmsg.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

constexpr std::string_view kKmsgPath = "/dev/kmsg";
constexpr size_t kMaxLogSize = 64 * kMebibyte;
constexpr size_t kReadSize = 16384;  // the device fails a read that is smaller than the record

// /dev/kmsg has "priority,sequence,microseconds,flags;text", and dmesg has "[ 5.140900] text".
KernelRecord parse_record(std::string_view line) {
  if (line.starts_with('[')) {
    const auto [stamp, text] = cut(line.substr(1), "]");
    if (const auto seconds = to_integer(cut(stamp, ".").first)) return {.seconds = seconds, .text = text};
    return {.text = line};
  }
  const auto [prefix, text] = cut(line, ";");
  const auto [priority, after_priority] = cut(prefix, ",");
  const auto [sequence, after_sequence] = cut(after_priority, ",");
  const auto [stamp, flags] = cut(after_sequence, ",");
  const std::optional<int64_t> microseconds = to_integer(stamp);
  if (flags.empty() || !microseconds || !to_integer(priority)) return {.text = line};
  return {.sequence = to_integer(sequence).value_or(0), .seconds = *microseconds / 1'000'000, .text = text};
}

}  // namespace

std::pair<std::string_view, std::optional<int64_t>> split_record(std::string_view line) {
  const KernelRecord record = parse_record(line);
  return {record.text, record.seconds};
}

Result<KmsgReader> KmsgReader::open(const Host& host) {
  Result<UniqueFd> file = host.stat(kKmsgPath).and_then([&](const FileInfo& info) {
    return info.is_regular() ? host.open_regular(kKmsgPath) : host.open_device(kKmsgPath, 1, 11);
  });
  if (!file) return fail(file.error().message, EIO);  // not ENOENT: a missing log is not an empty log
  return KmsgReader(std::move(*file));
}

// The device returns one record for each read. An ordinary file can end a read anywhere.
Result<void> KmsgReader::read_new(const RecordHandler& handle) {
  std::array<char, kReadSize> chunk{};
  for (size_t total = 0; total <= kMaxLogSize;) {
    const ssize_t count = read_(file_.get(), chunk.data(), chunk.size());
    if (count == 0 || (count < 0 && errno == EAGAIN)) return {};
    // EPIPE: the next record was overwritten, and the kernel has moved on to the oldest one that it still
    // has.
    if (count < 0 && errno != EPIPE && errno != EINTR) return fail_errno(kKmsgPath);
    // A failed read counts towards the limit too, so that a flood of messages cannot keep this loop running.
    total += count < 0 ? kReadSize : static_cast<size_t>(count);
    if (count < 0) continue;
    pending_.append(chunk.data(), static_cast<size_t>(count));
    const bool is_endless_line = pending_.size() > 4 * kReadSize;
    pass_on(is_endless_line ? pending_.size() : pending_.rfind('\n') + 1, handle);
  }
  return fail(fmt::format("{}: larger than the limit of {}", kKmsgPath, format_bytes(kMaxLogSize)), EFBIG);
}

Result<void> KmsgReader::read_all(const RecordHandler& handle) {
  if (Result<void> read = read_new(handle); !read) return read;
  pass_on(pending_.size(), handle);
  if (sequence_ < 0) return fail(fmt::format("{}: holds no records", kKmsgPath));
  return {};
}

// Passes on the records in the first `size` bytes of pending_.
void KmsgReader::pass_on(size_t size, const RecordHandler& handle) {
  for (const std::string_view line : lines(std::string_view(pending_).substr(0, size))) {
    if (line.starts_with(' ')) continue;  // a property of the previous record, such as " SUBSYSTEM=pci"
    KernelRecord record = parse_record(line);
    // A line without a number gets the next one. The limit keeps a damaged number from overflowing.
    sequence_ = std::max(sequence_ + 1, std::min(record.sequence, INT64_MAX / 2));
    record.sequence = sequence_;
    handle(record);
  }
  pending_.erase(0, size);
}

Result<void> for_each_kernel_record(const Host& host, const RecordHandler& handle) {
  return KmsgReader::open(host).and_then([&](KmsgReader reader) { return reader.read_all(handle); });
}

}  // namespace gpunode
