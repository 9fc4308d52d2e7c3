#include "host/kernel_log.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/pattern.h"

namespace gpunode {
namespace {

constexpr size_t kMaxEvents = 2000;
constexpr size_t kMaxTextSize = 240;
constexpr size_t kMaxLogSize = 64 * kMebibyte;
constexpr std::string_view kKernelLogPath = "/dev/kmsg";

struct Phrase {
  std::string_view kind, speaker, words;
};

// The first phrase that fits a line decides.
constexpr std::array kPhrases = {
    Phrase{event::kDriverLoaded, "NVRM:", "loading NVIDIA"},
    Phrase{event::kUvmLoaded, "nvidia-uvm:", "Loaded the UVM driver"},
    Phrase{event::kFellOffBus, "NVRM:", "fallen off the bus"},
    Phrase{event::kGspFailed, "NVRM:", "Cannot initialize GSP firmware"},
    Phrase{event::kGspFailed, "NVRM:", "unexpected WPR2 already up"},
    Phrase{event::kGspFailed, "NVRM:", "No firmware image found"},
    Phrase{event::kGspFailed, "nvidia/", ".bin failed with error"},
    Phrase{event::kGspFailed, "NVRM:", "RmInitAdapter failed! (0x61:"},
    Phrase{event::kGspFailed, "NVRM:", "RmInitAdapter failed! (0x62:"},
    Phrase{event::kInitFailed, "NVRM:", "RmInitAdapter failed"},
    Phrase{event::kOpenModuleRequired, "NVRM:", "requires use of the NVIDIA open kernel"},
    Phrase{event::kNoGsp, "NVRM:", "does not include the required GPU"},
    Phrase{event::kUnsupportedGpu, "NVRM:", "Legacy drivers"},
    Phrase{event::kUnsupportedGpu, "NVRM:", "is not supported by the"},
    Phrase{event::kBarInvalid, "NVRM:", "is 0M @ 0x0"},
    Phrase{event::kPowerCables, "NVRM:", "necessary power cables"},
    Phrase{event::kApiMismatch, "NVRM:", "API mismatch"},
    Phrase{event::kModuleRejected, "Lockdown:", "unsigned module loading is restricted"},
    Phrase{event::kModuleRejected, "Loading of ", "module is rejected"},
    Phrase{event::kModuleRejected, "Loading of ", "key is rejected"},
    Phrase{event::kModuleRejected, "nvidia", "Key was rejected by service"},
    Phrase{event::kWrongKernel, "nvidia:", "version magic"},
    Phrase{event::kWrongKernel, "nvidia:", "disagrees about version of symbol"},
    Phrase{event::kResumed, "PM:", "suspend exit"},
    Phrase{event::kResumed, "PM:", "hibernation exit"},
    Phrase{event::kSelinuxDenied, "avc:  denied", "\"nvidia"},
};

std::string address_in(std::string_view line) {
  // Xid lines give no function number; a GPU is function 0.
  static const Pattern address(R"(\b([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(\.[0-7])?)");
  const auto found = address.find(line);
  if (!found) return {};
  return lower((*found)[1]) + std::string((*found)[2].empty() ? ".0" : (*found)[2]);
}

std::optional<KernelEvent> parse_xid(std::string_view line) {
  if (!contains(line, "Xid (")) return std::nullopt;
  static const Pattern xid(R"((NVRM: |nvidia-nvswitch\d+: S)Xid \(([^)]*)\): (\d{1,6})\b.*)");
  const auto found = xid.find(line);
  if (!found || contains(line, "caused by previous Xid")) return std::nullopt;
  const bool of_switch = (*found)[1].ends_with('S');
  const bool fatal = contains(line, " Fatal");
  if (of_switch && !fatal) return std::nullopt;
  return KernelEvent{.kind = std::string(of_switch ? event::kSwitchXid : event::kXid),
                     .gpu = address_in((*found)[2]),
                     .code = static_cast<int>(to_integer((*found)[3]).value_or(0)),
                     .fatal = fatal,
                     .text = std::string(found->front())};
}

// "4,812,5140900,-;text" has microseconds; dmesg has "[ 5.140900] text".
std::pair<std::string_view, std::optional<int64_t>> split_record(std::string_view record) {
  const auto [prefix, text] = cut(record, ";");
  if (const Views fields = split(prefix, ','); fields.size() >= 4 && to_integer(fields[0])) {
    if (const auto microseconds = to_integer(fields[2])) return {text, *microseconds / 1'000'000};
  }
  if (record.starts_with('[')) {
    const auto [stamp, rest] = cut(record.substr(1), "]");
    if (const auto seconds = to_integer(cut(stamp, ".").first)) return {rest, *seconds};
  }
  return {record, std::nullopt};
}

bool may_matter(std::string_view record) {
  constexpr std::array kSpeakers = {"NVRM", "nvidia", "Lockdown", "Loading of", "PM:"};
  return std::ranges::any_of(kSpeakers, [&](const char* speaker) { return contains(record, speaker); });
}

// The device gives one record for each read; a plain file gives any piece of them.
Result<void> read_records(const UniqueFd& file, std::string_view path, const RecordTaker& take) {
  std::string pending;
  std::array<char, 16384> chunk{};
  for (size_t total = 0; total <= kMaxLogSize;) {
    const ssize_t count = ::read(file.get(), chunk.data(), chunk.size());
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;  // EPIPE: the ring moved on
    if (count < 0 && errno != EAGAIN) return fail_errno(path);
    if (count <= 0) {
      if (total == 0) return fail(fmt::format("{}: holds no records", path));
      take(pending);
      return {};
    }
    total += static_cast<size_t>(count);
    pending.append(chunk.data(), static_cast<size_t>(count));
    const size_t whole = pending.size() > 4 * chunk.size() ? pending.size() : pending.rfind('\n') + 1;
    for (const std::string_view record : lines(std::string_view(pending).substr(0, whole))) take(record);
    pending.erase(0, whole);
  }
  return fail(fmt::format("{}: larger than the limit of {}", path, format_bytes(kMaxLogSize)), EFBIG);
}

}  // namespace

void KernelLogParser::add_record(std::string_view record) {
  ++line_;
  if (!may_matter(record)) return;
  const auto [text, since_boot] = split_record(record);
  const std::string unescaped = replace_all(text, "\\x0a", "\n");
  for (const std::string_view line : lines(unescaped)) add_line(trim(line), since_boot);
}

void KernelLogParser::add_line(std::string_view line, std::optional<int64_t> since_boot) {
  std::optional<KernelEvent> found = parse_xid(line);
  if (!found) {
    // An NVSwitch's lines have an address too.
    const bool may_name_gpu = contains(line, ":00") && !contains(line, "nvswitch");
    if (std::string gpu = may_name_gpu ? address_in(line) : ""; !gpu.empty()) {
      last_gpu_ = std::move(gpu);
      last_gpu_line_ = line_;
    }
    const auto* phrase = std::ranges::find_if(kPhrases, [&](const Phrase& known) {
      return contains(line, known.speaker) && contains(line, known.words);
    });
    if (phrase == kPhrases.end()) return;
    constexpr int64_t kLinesOfOneMessage = 3;
    const bool about_a_gpu = phrase->speaker == "NVRM:" || phrase->kind == event::kGspFailed;
    const bool about_the_driver = phrase->kind == event::kDriverLoaded || phrase->kind == event::kApiMismatch;
    const bool named = about_a_gpu && !about_the_driver && line_ - last_gpu_line_ <= kLinesOfOneMessage;
    const size_t start = phrase->speaker.ends_with(':') ? line.find(phrase->speaker) : 0;
    found = KernelEvent{.kind = std::string(phrase->kind),
                        .gpu = named ? last_gpu_ : "",
                        .text = std::string(line.substr(start))};
  }
  found->text = shorten(found->text, kMaxTextSize);
  found->line = line_;
  found->since_boot = since_boot;
  keep(std::move(*found));
}

void KernelLogParser::keep(KernelEvent event) {
  const auto same = std::ranges::find_if(events_, [&](const KernelEvent& old) {
    return old.code == event.code && old.fatal == event.fatal && old.gpu == event.gpu &&
           old.kind == event.kind;
  });
  if (same != events_.end()) {
    event.count += same->count;
    *same = std::move(event);
  } else if (events_.size() < kMaxEvents) {
    events_.push_back(std::move(event));
  }
}

KernelLog KernelLogParser::events() const {
  KernelLog sorted = events_;
  std::ranges::stable_sort(sorted, {}, &KernelEvent::line);
  return sorted;
}

Result<UniqueFd> open_kernel_log(const Host& host) {
  return host.stat(kKernelLogPath).and_then([&](const FileInfo& info) {
    return info.is_regular() ? host.open_regular(kKernelLogPath) : host.open_device(kKernelLogPath, 1, 11);
  });
}

Result<void> for_each_kernel_record(const Host& host, const RecordTaker& take) {
  const Result<UniqueFd> file = open_kernel_log(host);
  if (!file) return fail(file.error().message, EIO);  // a missing log is not an empty log
  return read_records(*file, kKernelLogPath, take);
}

Result<KernelLog> read_kernel_log(const Host& host) {
  KernelLogParser parser;
  const auto take = [&](std::string_view record) { parser.add_record(record); };
  return for_each_kernel_record(host, take).map([&] { return parser.events(); });
}

}  // namespace gpunode
