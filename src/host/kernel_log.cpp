#include "host/kernel_log.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "host/pci_address.h"
#include "knowledge/xid_message.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr size_t kMaxEvents = 2000;
constexpr size_t kMaxTextSize = 240;

// Similar events are stored as one: the latest, with the count of all.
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

// "mlx5_core 0000:5e:00.0 ens3: Link down". Another message could only be quoting such words.
std::optional<KernelEvent> adapter_event(EventKind kind, std::string_view line) {
  while (line.starts_with('[') && contains(line, "]")) line = trim(cut(line, "]").second);
  const auto [driver, rest] = cut(line, " ");
  const std::string address = pci_address_in(cut(rest, " ").first);
  if ((driver != "mlx5_core" && driver != "efa") || address.empty()) return std::nullopt;
  return KernelEvent{.kind = kind, .gpu = address, .text = std::string(line)};
}

// Like events are stored as one. So an adapter's losses of its link take a few codes in turn, which keeps the
// times of the last ones. A loss that two drivers log in the same second counts once.
bool number_link_loss(KernelEvent& event, const KernelLog& log) {
  int64_t count = 0;
  for (const KernelEvent& old : log) {
    if (old.kind != event.kind || old.gpu != event.gpu) continue;
    if (old.since_boot == event.since_boot && old.text != event.text) return false;
    count += old.count;
  }
  event.code = static_cast<int>(count % kDownsOfAFlap);
  return true;
}

}  // namespace

bool KernelEvent::is_hardware_fault() const {
  if (kind != EventKind::xid) return is_fault();
  const Xid* xid = find_xid(code);
  return xid != nullptr && xid->kind == XidClass::hardware && (fatal || !is_nvlink_xid(code));
}

bool is_drivers_message(std::string_view text) {
  // dmesg can put the calling thread in brackets, after the time.
  for (text = trim(text); text.starts_with('[') && contains(text, "]");) text = trim(cut(text, "]").second);
  while (text.starts_with("\\x0a") || text.starts_with("#012")) text.remove_prefix(4);
  // The report of a crash starts with the process's name, which its owner chooses.
  return (text.empty() || text.starts_with("NVRM") || text.starts_with("nvidia")) &&
         !contains(text, "]: segfault at ");
}

void KernelLogParser::add_record(std::string_view line, std::string_view stamp, std::optional<int64_t> time) {
  const auto [text, seconds] = split_record(line);
  add_record(KernelRecord{.seconds = seconds, .text = text}, stamp, time);
}

void KernelLogParser::add_record(const KernelRecord& record, std::string_view stamp,
                                 std::optional<int64_t> time) {
  ++line_;
  if (listener_ != nullptr) listener_->on_record(record, stamp, time);
  const std::string_view text = record.text;
  if (std::ranges::none_of(kKernelEventWords, [&](std::string_view word) { return contains(text, word); }))
    return;
  // Where the start of the message is known, one that only quotes the driver's words is no event.
  const bool has_drivers_prefix = contains(text, "NVRM:") || contains(text, "nvidia-nvswitch");
  if ((record.seconds || !stamp.empty()) && has_drivers_prefix && !is_drivers_message(text)) return;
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
    found->since_boot = record.seconds;
    found->source = source_;
    found->stamp = stamp;
    found->time = time;
    found->load = load_;
    if (found->kind != EventKind::link_down || number_link_loss(*found, events_)) keep(*found);
  }
}

void KernelLogParser::start_boot(std::string_view id) {
  if (listener_ != nullptr) listener_->on_boot(id);
  events_.clear();
  last_gpu_.clear();
  has_start_ = false;
  ++load_;
}

std::optional<KernelEvent> KernelLogParser::parse_xid(std::string_view line) {
  const std::optional<XidMessage> xid = find_xid_message(line);
  if (!xid || xid->follows_another() || (xid->is_from_switch && !xid->is_fatal())) return std::nullopt;
  // The driver's name must come directly before it, as in "NVRM: Xid" and "nvidia-nvswitch0: SXid".
  const std::string_view prefix = line.substr(0, xid->span.begin);
  const size_t start = prefix.rfind(xid->is_from_switch ? "nvidia-nvswitch" : "NVRM: ");
  if (start == std::string_view::npos || !prefix.ends_with(xid->is_from_switch ? ": " : "NVRM: "))
    return std::nullopt;
  if (xid->device != xid_device_) {
    xid_device_ = xid->device;
    xid_address_ = pci_address_in(xid->device);
  }
  return KernelEvent{.kind = xid->is_from_switch ? EventKind::switch_xid : EventKind::xid,
                     .gpu = xid_address_,
                     .code = xid->number,
                     .fatal = xid->is_fatal(),
                     .text = std::string(line.substr(start))};
}

std::optional<KernelEvent> KernelLogParser::parse_line(std::string_view line) {
  if (std::optional<KernelEvent> xid = parse_xid(line)) return xid;
  // An NVSwitch's lines have a PCI address too, which is not a GPU's.
  const bool may_name_gpu = contains(line, ":00") && !contains(line, "nvswitch") &&
                            !contains(line, "mlx5_core ") && !contains(line, "efa 0");
  if (std::string gpu = may_name_gpu ? pci_address_in(line) : ""; !gpu.empty()) {
    last_gpu_ = std::move(gpu);
    last_gpu_line_ = line_;
  }
  const KernelMessage* message = match_kernel_message(line);
  if (message == nullptr) return std::nullopt;
  if (is_of_adapter(message->kind)) return adapter_event(message->kind, line);
  constexpr int64_t kLinesOfOneMessage = 3;
  const bool about_a_gpu = message->context == "NVRM:" || message->kind == EventKind::gsp_failed;
  const bool about_the_driver =
      message->kind == EventKind::driver_loaded || message->kind == EventKind::api_mismatch;
  const bool names_gpu = about_a_gpu && !about_the_driver && line_ - last_gpu_line_ <= kLinesOfOneMessage;
  const size_t start = message->context.ends_with(':') ? line.find(message->context) : 0;
  return KernelEvent{
      .kind = message->kind, .gpu = names_gpu ? last_gpu_ : "", .text = std::string(line.substr(start))};
}

void KernelLogParser::keep(const KernelEvent& event) {
  if (listener_ != nullptr) return listener_->on_event(event);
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

Result<KernelMessages> read_kernel_messages(const Host& host) {
  KernelLogParser parser;
  bool has_first_record = false;
  const auto add = [&](const KernelRecord& record) {
    has_first_record |= record.sequence == 0;
    parser.add_record(record);
  };
  return for_each_kernel_record(host, add).map([&] {
    KernelMessages messages = parser.messages();
    messages.has_start |= has_first_record;
    return messages;
  });
}

Result<KernelLog> read_kernel_log(const Host& host) {
  return read_kernel_messages(host).map([](KernelMessages all) { return std::move(all.events); });
}

}  // namespace gpunode
