#include "history/kernel_events.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "base/format.h"
#include "host/boot.h"
#include "host/journal.h"
#include "host/log_time.h"
#include "host/pci_address.h"
#include "host/saved_log.h"
#include "knowledge/xids.h"
#include "runtimes/owner.h"

namespace gpunode {
namespace {

// The same message, with no longer pause than this, is one event.
constexpr int64_t kPauseWithinARun = 60;
constexpr size_t kLongestEventText = 240;

struct HostMessage {
  std::string_view start, words, id;
};
// One line of each report. A message has to start as here, since others can quote a user's text.
constexpr auto kHostMessages = std::to_array<HostMessage>({
    {"Out of memory", "Killed process", "host-out-of-memory"},
    {"Memory cgroup out of memory", "Killed process", "host-out-of-memory"},
    {"mce: [Hardware Error]", "Machine check events logged", "machine-check"},
    {"mce: [Hardware Error]: CPU", "Machine Check", "machine-check"},
    {"{", "Hardware Error]: event severity", "machine-check"},
    {"EDAC MC", " CE ", "host-memory-error-corrected"},
    {"EDAC MC", " UE ", "host-memory-error"},
    {"Memory failure: 0x", "recovery action", "host-memory-error"},
});
constexpr std::string_view kOomVictim = "oom-kill:";
constexpr std::string_view kPcieError = "PCIe Bus Error: severity=";

std::optional<HistoryEvent> match_host_message(std::string_view text) {
  for (const HostMessage& message : kHostMessages) {
    if (text.starts_with(message.start) && contains(text, message.words))
      return HistoryEvent{.id = std::string(message.id), .kind = HistoryKind::host};
  }
  // "pcieport 0000:00:01.0: AER: PCIe Bus Error: severity=Corrected, ..."
  if (!contains(text, kPcieError)) return std::nullopt;
  const auto [device, report] = cut(cut(text, " ").second, ": ");
  if (!report.starts_with(kPcieError) && !report.starts_with("AER: ")) return std::nullopt;
  return HistoryEvent{.id = contains(report, "severity=Correct") ? "pcie-error-corrected" : "pcie-error",
                      .kind = HistoryKind::host,
                      .device = pci_address_in(device)};
}

// It has the id under which `doctor` reports the same message.
HistoryEvent event_of_xid(const KernelEvent& message) {
  HistoryEvent event{.id = "gpu-xid-fault", .gpu = message.gpu, .xid = message.code};
  const Xid* xid = find_xid(message.code);
  const std::string cause = xid == nullptr || xid->causes.empty() ? "" : xid->causes.front();
  if (xid != nullptr && xid->kind == XidClass::application) {
    event.id = "application-fault";
    event.kind = HistoryKind::application;
  } else if (message.code == kRecoveryXid) {
    event.id = "recovery-action";
  } else if (message.is_hardware_fault()) {
    event.kind = HistoryKind::fault;
    if (has({"gpu-fell-off-bus", "gsp-firmware-failure", "gpu-memory-ecc-fault"}, cause)) event.id = cause;
  } else if (cause == "gpu-reset-pending") {
    event.id = cause;
  }
  return event;
}

std::optional<HistoryEvent> event_of_driver(const KernelEvent& message) {
  const auto fault = [&](const char* id) {
    return HistoryEvent{.id = id, .kind = HistoryKind::fault, .gpu = message.gpu};
  };
  switch (message.kind) {
    case EventKind::xid:
      return event_of_xid(message);
    case EventKind::switch_xid:
      return HistoryEvent{.id = "gpu-xid-fault", .kind = HistoryKind::fault, .device = message.gpu};
    case EventKind::fell_off_bus:
      return fault("gpu-fell-off-bus");
    case EventKind::gsp_failed:
      return fault("gsp-firmware-failure");
    case EventKind::init_failed:
    case EventKind::power_cables:
      return fault("gpu-init-failed");
    case EventKind::driver_loaded:
      return HistoryEvent{.id = "driver-loaded", .kind = HistoryKind::driver};
    default:
      return std::nullopt;
  }
}

// Listens to one source.
class EventReader {
 public:
  EventReader(const Host& host, const System& system, std::string source, int64_t oldest)
      : host_(&host), system_(&system), source_{.name = std::move(source)}, oldest_(oldest) {}
  EventReader(const EventReader&) = delete;
  EventReader(EventReader&&) = delete;
  EventReader& operator=(const EventReader&) = delete;
  EventReader& operator=(EventReader&&) = delete;
  ~EventReader() = default;

  [[nodiscard]] const KernelLogListener* listener() const { return &listener_; }
  [[nodiscard]] bool has_records() const { return has_records_; }

  void start_boot(std::string_view id) {
    boot_ = id;
    is_new_boot_ = true;
    first_of_load_ = events_.size();
  }

  HistoryPart finish(Strings errors) {
    if (dropped_ > 0)
      errors.push_back(fmt::format("{}: {} of the most frequent sort were left out, past the limit of {}",
                                   source_.name, count_of(dropped_, "old event"), kMostHistoryEvents));
    if (undated_ > 0)
      errors.push_back(fmt::format("{}: {} had no readable time", source_.name, count_of(undated_, "event")));
    HistoryPart part{.events = std::move(events_), .is_kernel_log = has_records_};
    if (has_records_) part.source = source_;
    for (std::string& error : errors)
      part.unchecked.push_back({.area = "kernel-log", .reason = std::move(error)});
    return part;
  }

 private:
  // Parsing a stamp is slow, so it is left until a line has proved to be an event.
  [[nodiscard]] std::optional<int64_t> time_of_record() const {
    if (time_ || stamp_.empty()) return time_;
    const std::time_t now = system_->now;
    std::tm local{};
    ::localtime_r(&now, &local);
    return parse_log_time(stamp_, now, local.tm_gmtoff);
  }

  void take_record(const KernelRecord& record, std::string_view stamp, std::optional<int64_t> time) {
    since_boot_ = record.seconds;
    stamp_ = stamp;
    time_ = time;
    if (!std::exchange(has_records_, true)) source_.from = time_of_record();
    const std::string_view text = trim(record.text);
    constexpr int64_t kEarlyInABoot = 600;
    if (std::exchange(is_new_boot_, false) &&
        (text.starts_with(kFirstKernelMessage) || since_boot_.value_or(kEarlyInABoot) < kEarlyInABoot))
      add_boot(text);
    if (text.starts_with("NVRM: GPU ")) return take_identity(text);
    if (text.starts_with(kOomVictim))
      victim_ = owner_of_cgroup(cut(cut(text, ",task_memcg=").second, ",task=").first);
    if (std::optional<HistoryEvent> event = match_host_message(text)) {
      if (event->id == "host-out-of-memory") event->owner = std::exchange(victim_, "");
      add(std::move(*event), text);
    }
  }

  void add_boot(std::string_view text) {
    if (const std::optional<int64_t> time = time_of_record()) {
      const std::string_view version = text.starts_with(kFirstKernelMessage)
                                           ? cut(text.substr(kFirstKernelMessage.size()), " ").first
                                           : "";
      events_.push_back({.time = *time - since_boot_.value_or(0),
                         .id = "boot",
                         .kind = HistoryKind::boot,
                         .text = shorten(trim(fmt::format("Linux {}", version)), kLongestEventText),
                         .boot = boot_,
                         .since_boot = 0,
                         .sources = {source_.name}});
    }
  }

  // Before a GPU's first Xid the driver logs "GPU at PCI:0000:3b:00: GPU-..." and "GPU Board Serial Number:
  // ...".
  void take_identity(std::string_view text) {
    const std::string_view last_word = text.substr(text.rfind(' ') + 1);
    if (text.starts_with("NVRM: GPU at PCI:") && last_word.starts_with("GPU-"))
      add({.id = std::string(kCardSeen),
           .kind = HistoryKind::card,
           .gpu = pci_address_in(text),
           .uuid = shorten(last_word, 40)},
          "");
    if (text.starts_with("NVRM: GPU Board Serial Number: ") && to_unsigned(last_word) > 0U &&
        !events_.empty() && events_.back().kind == HistoryKind::card)
      events_.back().serial = last_word;
  }

  [[nodiscard]] std::string owner_of_cgroup(std::string_view cgroup) const {
    const Owner owner = parse_cgroup(cgroup).owner;
    if (owner.pod_uid.empty()) return owner.label();
    for (const std::string& path : host_->glob("/var/log/pods/*_*_" + owner.pod_uid)) {
      const Views names = split(std::string_view(path).substr(path.rfind('/') + 1), '_');
      if (names.size() == 3) return fmt::format("{}/{}", names[0], names[1]);
    }
    return "pod " + owner.pod_uid;
  }

  // Whether it continues a run.
  bool count_in_run(const HistoryEvent& event) {
    for (size_t at = events_.size(); at-- > first_of_load_;) {
      HistoryEvent& run = events_[at];
      if (!run.is_like(event) || run.owner != event.owner) continue;
      const int64_t seconds = since_boot_ && run.since_boot ? *since_boot_ - *run.since_boot
                                                            : time_of_record().value_or(0) - run.time;
      if (seconds < 0 || seconds > run.seconds + kPauseWithinARun) return false;
      run.seconds = std::max(run.seconds, seconds);
      ++run.count;
      return true;
    }
    return false;
  }

  void add(HistoryEvent event, std::string_view text) {
    if (event.kind == HistoryKind::driver) first_of_load_ = events_.size();
    if (count_in_run(event)) return;
    const std::optional<int64_t> time = time_of_record();
    if (!time) ++undated_;
    if (!time || (*time < oldest_ && event.kind != HistoryKind::card)) return;
    event.time = *time;
    event.text = shorten(valid_utf8(text), kLongestEventText);
    event.boot = boot_;
    event.since_boot = since_boot_;
    event.sources = {source_.name};
    events_.push_back(std::move(event));
    if (events_.size() <= kMostHistoryEvents) return;
    dropped_ += thin_out(events_, kMostHistoryEvents * 3 / 4);
    first_of_load_ = events_.size() - 1;
  }

  const Host* host_;
  const System* system_;
  HistorySource source_;
  int64_t oldest_;
  HistoryEvents events_;
  size_t first_of_load_ = 0, dropped_ = 0, undated_ = 0;
  bool has_records_ = false, is_new_boot_ = false;
  std::string boot_, victim_;
  // Of the record that is being read.
  std::string stamp_;
  std::optional<int64_t> since_boot_, time_;
  KernelLogListener listener_{
      .on_boot = [this](std::string_view id) { start_boot(id); },
      .on_record = [this](const KernelRecord& record, std::string_view stamp,
                          std::optional<int64_t> time) { take_record(record, stamp, time); },
      .on_event =
          [this](const KernelEvent& message) {
            if (std::optional<HistoryEvent> event = event_of_driver(message))
              add(std::move(*event), message.text);
          }};
};

}  // namespace

std::string history_boot_id(std::string_view boot) { return replace_all(boot, "-", ""); }

HistoryPart read_ring_buffer_events(const Host& host, const System& system) {
  const std::string name = "ring buffer";
  EventReader reader(host, system, name, 0);
  KernelLogParser parser("", reader.listener());
  const Result<void> read = for_each_kernel_record(host, [&](const KernelRecord& record) {
    // The log's clock drifts from the uptime.
    parser.add_record(record, "", std::min(system.boot_time + record.seconds.value_or(0), system.now));
  });
  HistoryPart part = reader.finish(read ? Strings() : Strings{read.error().message});
  part.events.insert(part.events.begin(), {.time = system.boot_time,
                                           .id = "boot",
                                           .kind = HistoryKind::boot,
                                           .text = std::string(trim("Linux " + system.kernel)),
                                           .since_boot = 0,
                                           .sources = {name}});
  for (HistoryEvent& event : part.events) event.boot = history_boot_id(boot_key(system));
  return part;
}

HistoryPart read_journal_events(const Host& host, const System& system, const HistoryRequest& request) {
  EventReader reader(host, system, "journal", request.oldest);
  JournalQuestion question{.oldest = request.oldest,
                           .timeout = request.journal_timeout,
                           .more_words = {std::string(kOomVictim), std::string(kPcieError)},
                           .listener = reader.listener()};
  for (const HostMessage& message : kHostMessages) add_once(question.more_words, std::string(message.words));
  const Result<KernelMessages> read = read_journal(host, request.root, system, question);
  return reader.finish(read || read.error().is_absence() ? Strings() : Strings{read.error().message});
}

HistoryPart read_syslog_events(const Host& host, const System& system, int64_t oldest) {
  Strings errors;
  for (const char* log : kSyslogPaths) {
    EventReader reader(host, system, log, oldest);
    const Result<KernelMessages> read = read_syslog(host, log, system, oldest, errors, reader.listener());
    if (!read && !read.error().is_absence()) errors.push_back(read.error().message);
    if (reader.has_records()) return reader.finish(errors);
  }
  return EventReader(host, system, "", oldest).finish(errors);
}

}  // namespace gpunode
