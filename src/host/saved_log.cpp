#include "host/saved_log.h"

#include <algorithm>
#include <ctime>

#include "base/format.h"
#include "base/text_stream.h"
#include "host/history_record.h"
#include "host/journal.h"
#include "host/log_time.h"

namespace gpunode {
namespace {

constexpr int64_t kHistorySeconds = kHistoryDays * 86'400;
// Early in a boot, the clock may not have been set yet.
constexpr int64_t kClockSlack = 60;

std::string short_host_name(std::string_view name) { return lower(cut(name, ".").first); }

struct SyslogFile {
  std::string path;
  FileInfo info;
};

// A log and its rotated parts that were written to since `oldest`, the oldest first.
std::vector<SyslogFile> find_rotated(const Host& host, std::string_view log, int64_t oldest) {
  std::vector<SyslogFile> files;
  for (const std::string& path : host.glob(fmt::format("{}*", log))) {
    const Result<FileInfo> info = host.stat(path);
    if (info && info->is_regular() && info->modified >= oldest) files.push_back({path, *info});
  }
  // Files with equal times come in this order: "log.2.gz", "log.1", "log".
  std::ranges::reverse(files);
  std::ranges::stable_sort(files, {}, [](const SyslogFile& file) { return file.info.modified; });
  return files;
}

// Adds the faults that only gpunode's own record may still hold, and drops those of a card that has since
// been taken out of its slot.
void apply_history_record(const HistoryRecord& record, int64_t oldest, KernelLog& faults) {
  int64_t load = 0;
  std::string_view boot;
  for (const HistoryEvent& one : record.events) {
    if (std::exchange(boot, one.boot) != one.boot || one.kind == HistoryKind::driver) ++load;
    if (one.kind != HistoryKind::fault || one.time < oldest || (!one.xid && one.id != "gpu-fell-off-bus"))
      continue;
    faults.push_back({.kind = one.xid ? EventKind::xid : EventKind::fell_off_bus,
                      .gpu = one.gpu,
                      .code = one.xid.value_or(0),
                      .fatal = true,
                      .text = one.text,
                      .count = one.count,
                      .source = kHistoryRecordPath,
                      .time = one.time,
                      .load = load});
  }
  for (const HistoryEvent& change : record.events) {
    if (change.id != kCardReplaced) continue;
    std::erase_if(faults, [&](const KernelEvent& one) {
      return one.gpu == change.gpu && one.time.value_or(change.time) < change.time;
    });
  }
}

}  // namespace

// If the files are too long, reads only the newest part. Without its end, a log would show faults that
// have since been cleared.
Result<KernelMessages> read_syslog(const Host& host, std::string_view log, const System& system,
                                   int64_t oldest, Strings& errors, const KernelLogListener* listener) {
  const std::vector<SyslogFile> files = find_rotated(host, log, oldest - kClockSlack);
  if (files.empty()) return fail("there is no such log", ENOENT);
  constexpr uint64_t kMostRead = 64 * kMebibyte;
  constexpr uint64_t kUsualGzipRatio = 16;
  const auto is_gzip = [](const SyslogFile& file) { return file.path.ends_with(".gz"); };
  uint64_t size = 0;
  auto first = files.end();
  while (first != files.begin() && size < kMostRead) {
    --first;
    size += first->info.size * (is_gzip(*first) ? kUsualGzipRatio : 1);
  }
  if (first != files.begin() || size > kMostRead)
    errors.push_back(
        fmt::format("{}: only the last {} were read", files.back().path, format_bytes(kMostRead)));
  uint64_t excess = size - std::min(size, kMostRead);
  if (excess > 0 && is_gzip(*first)) {
    ++first;
    excess = 0;
  }
  SyslogParser parser(files.back().path, system.hostname, listener);
  for (; first != files.end(); ++first) {
    Result<UniqueFd> file = host.open_regular(first->path);
    if (!file) return fail(file.error().message, EIO);
    ::lseek(file->get(), static_cast<off_t>(std::exchange(excess, 0)), SEEK_SET);
    const Result<void> read = TextStream::open(std::move(*file)).and_then([&](TextStream stream) {
      return stream.for_each_line([&](std::string_view line) {
        parser.add_line(line);
        return Result<void>();
      });
    });
    if (read) continue;
    errors.push_back(first->path + ": " + read.error().message);
    parser.start_boot();  // the unread part may have cleared the earlier faults
  }
  const std::time_t now = system.now;
  std::tm local{};
  ::localtime_r(&now, &local);
  KernelMessages messages = parser.finish(system.now, local.tm_gmtoff, system.boot_time);
  std::erase_if(messages.events,
                [&](const KernelEvent& one) { return one.time < system.boot_time - kClockSlack; });
  // The syslog daemon cannot tell the kernel's lines from a user's that look the same.
  for (KernelEvent& one : messages.events) one.unverified = true;
  return messages;
}

SyslogParser::SyslogParser(std::string source, std::string_view hostname, const KernelLogListener* listener)
    : parser_(std::move(source), listener), hostname_(short_host_name(hostname)) {}

// "Mar  4 10:00:02 node1 kernel: [    5.140900] text". journalctl indents a message's further lines.
void SyslogParser::add_line(std::string_view line) {
  if (in_drivers_message_ && line.starts_with("    ")) return parser_.add_record(trim(line), latest_stamp_);
  const auto [prefix, text] = cut(line, ": ");
  in_drivers_message_ = false;
  if (!prefix.ends_with(" kernel")) return;
  const std::string_view stamp_and_host = prefix.substr(0, prefix.rfind(' '));
  const std::string host = short_host_name(stamp_and_host.substr(stamp_and_host.rfind(' ') + 1));
  if (!hostname_.empty() && host != hostname_ && host != "localhost") return;
  const auto [message, since_boot] = split_record(text);
  // Time going backwards means a new boot. Allow for small differences between processors' clocks.
  const bool starts_anew = since_boot && *since_boot + 2 < since_boot_;
  if (starts_anew || trim(message).starts_with(kFirstKernelMessage)) parser_.start_boot();
  since_boot_ = since_boot.value_or(since_boot_);
  latest_stamp_ = trim(stamp_and_host, std::string_view("\0", 1)).substr(0, 40);
  parser_.add_record(text, latest_stamp_);
  in_drivers_message_ = is_drivers_message(message);
}

KernelMessages SyslogParser::finish(int64_t now, int64_t utc_offset, int64_t running_since) const {
  KernelMessages messages = parser_.messages();
  for (KernelLog* log : {&messages.events, &messages.faults}) {
    for (KernelEvent& one : *log) one.time = parse_log_time(one.stamp, now, utc_offset);
  }
  if (parse_log_time(latest_stamp_, now, utc_offset).value_or(0) >= running_since - kClockSlack)
    return messages;
  return {.faults = std::move(messages.faults)};
}

LogMerger::LogMerger(const Result<KernelMessages>& ring, int64_t now) : now_(now) {
  if (!ring) {
    ring_problem_ = ring.error().message;
    return;
  }
  events_ = ring->events;
  covered_ = ring->has_start;
  add_faults(ring->faults);
}

void LogMerger::add_faults(const KernelLog& faults) {
  std::ranges::copy_if(faults, std::back_inserter(log_.faults), [&](const KernelEvent& one) {
    return one.time.value_or(now_) >= now_ - kHistorySeconds;
  });
}

void LogMerger::add(const KernelMessages& saved) {
  add_faults(saved.faults);
  if (covered_ || (saved.events.empty() && !saved.has_start)) return;
  covered_ = saved.has_start;
  // Every source holds the end of the boot's messages. So events that the earlier sources lack are older
  // than all of theirs.
  KernelLog merged;
  for (const KernelEvent& one : saved.events) {
    const auto known =
        std::ranges::find_if(events_, [&](const KernelEvent& other) { return other.is_like(one); });
    if (known == events_.end()) {
      merged.push_back(one);
    } else {
      known->count = std::max(known->count, one.count);
    }
  }
  events_.insert(events_.begin(), merged.begin(), merged.end());
  for (int64_t line = 0; KernelEvent & one : events_) one.line = ++line;
  log_.this_boot = events_;
}

SavedLog LogMerger::finish(const Strings& errors) const {
  SavedLog log = log_;
  if (!covered_ && ring_problem_.empty())
    log.unread.emplace_back("the ring buffer has lost the start of this boot, and no saved log has it");
  if (!covered_ && !ring_problem_.empty() && log.this_boot) log.unread.push_back(ring_problem_);
  log.unread.insert(log.unread.end(), errors.begin(), errors.end());
  return log;
}

namespace {

SavedLog read_system_logs(const Host& host, const std::string& root, const System& system) {
  LogMerger merger(read_kernel_messages(host), system.now);
  const int64_t recent = system.now - kHistorySeconds;
  if (merger.covers_this_boot() && system.boot_time <= recent) return merger.finish({});
  const auto oldest = [&] { return merger.covers_this_boot() ? recent : std::min(recent, system.boot_time); };

  Strings errors;
  const Result<KernelMessages> journal = read_journal(host, root, system, {.oldest = oldest()});
  if (journal) merger.add(*journal);
  if (!journal && !journal.error().is_absence()) errors.push_back(journal.error().message);
  const bool has_history = system.boot_time <= recent || (journal && journal->has_earlier_boots);
  if (merger.covers_this_boot() && has_history) return merger.finish({});

  for (const char* log : kSyslogPaths) {
    Strings file_errors;
    const Result<KernelMessages> messages = read_syslog(host, log, system, oldest(), file_errors);
    if (!messages && messages.error().is_absence()) continue;
    if (messages) merger.add(*messages);
    if (!messages) file_errors.push_back(messages.error().message);
    if (messages && messages->has_start && merger.covers_this_boot()) return merger.finish(file_errors);
    errors.insert(errors.end(), file_errors.begin(), file_errors.end());
  }
  return merger.finish(errors);
}

}  // namespace

SavedLog read_saved_log(const Host& host, const std::string& root, const System& system) {
  SavedLog log = read_system_logs(host, root, system);
  // `history` names a record that cannot be read. No verdict rests on it.
  if (const Result<HistoryRecord> record = read_history_record(host))
    apply_history_record(*record, system.now - kHistorySeconds, log.faults);
  return log;
}

}  // namespace gpunode
