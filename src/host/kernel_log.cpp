#include "host/kernel_log.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "host/pci_address.h"

namespace gpunode {
namespace {

constexpr size_t kMaxEvents = 2000;
constexpr size_t kMaxTextSize = 240;
constexpr size_t kMaxLogSize = 64 * kMebibyte;
constexpr std::string_view kKernelLogPath = "/dev/kmsg";

struct Phrase {
  EventKind kind;
  std::string_view speaker, words;
};

// The first phrase that fits a line decides.
constexpr std::array kPhrases = {
    Phrase{EventKind::driver_loaded, "NVRM:", "loading NVIDIA"},
    Phrase{EventKind::uvm_loaded, "nvidia-uvm:", "Loaded the UVM driver"},
    Phrase{EventKind::fell_off_bus, "NVRM:", "fallen off the bus"},
    Phrase{EventKind::gsp_failed, "NVRM:", "Cannot initialize GSP firmware"},
    Phrase{EventKind::gsp_failed, "NVRM:", "unexpected WPR2 already up"},
    Phrase{EventKind::gsp_failed, "NVRM:", "No firmware image found"},
    Phrase{EventKind::gsp_failed, "nvidia/", ".bin failed with error"},
    Phrase{EventKind::gsp_failed, "NVRM:", "RmInitAdapter failed! (0x61:"},
    Phrase{EventKind::gsp_failed, "NVRM:", "RmInitAdapter failed! (0x62:"},
    Phrase{EventKind::init_failed, "NVRM:", "RmInitAdapter failed"},
    Phrase{EventKind::open_module_required, "NVRM:", "requires use of the NVIDIA open kernel"},
    Phrase{EventKind::no_gsp, "NVRM:", "does not include the required GPU"},
    Phrase{EventKind::unsupported_gpu, "NVRM:", "Legacy drivers"},
    Phrase{EventKind::unsupported_gpu, "NVRM:", "is not supported by the"},
    Phrase{EventKind::bar_invalid, "NVRM:", "is 0M @ 0x0"},
    Phrase{EventKind::power_cables, "NVRM:", "necessary power cables"},
    Phrase{EventKind::api_mismatch, "NVRM:", "API mismatch"},
    Phrase{EventKind::module_rejected, "Lockdown:", "unsigned module loading is restricted"},
    Phrase{EventKind::module_rejected, "Loading of ", "module is rejected"},
    Phrase{EventKind::module_rejected, "Loading of ", "key is rejected"},
    Phrase{EventKind::module_rejected, "nvidia", "Key was rejected by service"},
    Phrase{EventKind::wrong_kernel, "nvidia:", "version magic"},
    Phrase{EventKind::wrong_kernel, "nvidia:", "disagrees about version of symbol"},
    Phrase{EventKind::resumed, "PM:", "suspend exit"},
    Phrase{EventKind::resumed, "PM:", "hibernation exit"},
    Phrase{EventKind::selinux_denied, "avc:  denied", "\"nvidia"},
};

// "NVRM: Xid (PCI:0000:3b:00): 79, ..." A flood has millions, and a pattern with groups would be slow.
std::optional<KernelEvent> parse_xid(std::string_view line) {
  const auto [speaker, rest] = cut(line, "Xid (");
  const auto [device, detail] = cut(rest, "): ");
  const bool of_switch = speaker.ends_with(": S");
  const size_t start = speaker.rfind(of_switch ? "nvidia-nvswitch" : "NVRM: ");
  const auto code = to_integer(detail.substr(0, std::min<size_t>(detail.find_first_not_of("0123456789"), 6)));
  if (!code || start == std::string_view::npos || contains(detail, "caused by previous Xid"))
    return std::nullopt;
  const bool fatal = contains(detail, " Fatal");
  if (of_switch ? !fatal : !speaker.ends_with("NVRM: ")) return std::nullopt;
  return KernelEvent{.kind = of_switch ? EventKind::switch_xid : EventKind::xid,
                     .gpu = pci_address_in(device),
                     .code = static_cast<int>(*code),
                     .fatal = fatal,
                     .text = std::string(line.substr(start))};
}

// The latest of like events stands for them all.
void count_event(const KernelEvent& event, KernelLog& log, KernelLog::iterator from) {
  const auto same = std::find_if(from, log.end(), [&](const KernelEvent& old) { return old.is_like(event); });
  if (same != log.end()) {
    const int64_t earlier = same->count;
    *same = event;
    same->count += earlier;
  } else if (log.size() < kMaxEvents) {
    log.push_back(event);
  }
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

void KernelLogParser::add_record(std::string_view record, std::string_view stamp,
                                 std::optional<int64_t> time) {
  ++line_;
  if (std::ranges::none_of(kKernelEventWords, [&](std::string_view word) { return contains(record, word); }))
    return;
  const auto [text, since_boot] = split_record(record);
  has_start_ |= trim(text).starts_with(kFirstKernelMessage);
  // The kernel and rsyslog each have an escape for the line breaks within a record.
  const std::string unescaped = replace_all(replace_all(text, "\\x0a", "\n"), "#012", "\n");
  for (const std::string_view line : lines(unescaped)) {
    std::optional<KernelEvent> found = parse_line(trim(line));
    if (!found) continue;
    if (found->kind == EventKind::driver_loaded) {
      has_start_ = true;
      ++load_;
    }
    found->text = shorten(found->text, kMaxTextSize);
    found->line = line_;
    found->since_boot = since_boot;
    found->source = source_;
    found->stamp = stamp;
    found->time = time;
    found->load = load_;
    keep(*found);
  }
}

void KernelLogParser::start_boot() {
  events_.clear();
  last_gpu_.clear();
  has_start_ = false;
  ++load_;
}

std::optional<KernelEvent> KernelLogParser::parse_line(std::string_view line) {
  std::optional<KernelEvent> found = parse_xid(line);
  if (!found) {
    // An NVSwitch's lines have an address too.
    const bool may_name_gpu = contains(line, ":00") && !contains(line, "nvswitch");
    if (std::string gpu = may_name_gpu ? pci_address_in(line) : ""; !gpu.empty()) {
      last_gpu_ = std::move(gpu);
      last_gpu_line_ = line_;
    }
    const auto* phrase = std::ranges::find_if(kPhrases, [&](const Phrase& known) {
      return contains(line, known.speaker) && contains(line, known.words);
    });
    if (phrase == kPhrases.end()) return std::nullopt;
    constexpr int64_t kLinesOfOneMessage = 3;
    const bool about_a_gpu = phrase->speaker == "NVRM:" || phrase->kind == EventKind::gsp_failed;
    const bool about_the_driver =
        phrase->kind == EventKind::driver_loaded || phrase->kind == EventKind::api_mismatch;
    const bool named = about_a_gpu && !about_the_driver && line_ - last_gpu_line_ <= kLinesOfOneMessage;
    const size_t start = phrase->speaker.ends_with(':') ? line.find(phrase->speaker) : 0;
    found = KernelEvent{
        .kind = phrase->kind, .gpu = named ? last_gpu_ : "", .text = std::string(line.substr(start))};
  }
  return found;
}

void KernelLogParser::keep(const KernelEvent& event) {
  count_event(event, events_, events_.begin());
  if (!event.is_fault()) return;
  if (faults_.size() == kMaxEvents) faults_.erase(faults_.begin(), faults_.begin() + kMaxEvents / 2);
  count_event(event, faults_, std::ranges::lower_bound(faults_, load_, {}, &KernelEvent::load));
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

Result<KernelMessages> read_kernel_messages(const Host& host) {
  KernelLogParser parser;
  std::optional<bool> from_first_record;
  const auto take = [&](std::string_view record) {
    // The second field counts the records from 0.
    if (!from_first_record)
      from_first_record = to_integer(cut(cut(record, ",").second, ",").first).value_or(0) == 0;
    parser.add_record(record);
  };
  return for_each_kernel_record(host, take).map([&] {
    KernelMessages messages = parser.messages();
    messages.has_start |= from_first_record == true;
    return messages;
  });
}

Result<KernelLog> read_kernel_log(const Host& host) {
  return read_kernel_messages(host).map([](KernelMessages all) { return std::move(all.events); });
}

}  // namespace gpunode
