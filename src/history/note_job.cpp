#include <algorithm>
#include <cstdlib>

#include "base/debug.h"
#include "history/jobs.h"
#include "history/kernel_events.h"
#include "history/timeline.h"
#include "host/boot.h"

namespace gpunode {
namespace {

// Within this time a test's result is not listed again, and a message is no news.
constexpr int64_t kRepeatSeconds = 3600;
// What is no news is written this often, so that a storm does not wear the disk.
constexpr int64_t kSecondsBetweenWrites = 600;

// A program's fault hits that program, and any other fault whoever has the GPU.
std::string owners_hit(const HistoryEvent& event, const std::vector<GpuTenant>& tenants) {
  const std::optional<int64_t> pid = to_integer(cut(cut(event.text, " pid=").second, ",").first);
  Strings owners;
  for (const GpuTenant& tenant : tenants) {
    if (tenant.gpu != event.gpu || tenant.since > event.time) continue;
    if (event.kind == HistoryKind::application && pid && tenant.pid == pid) return tenant.owner;
    add_once(owners, tenant.owner);
  }
  return event.kind == HistoryKind::application && owners.size() > 1 ? "" : join_some(owners, 8);
}

class RecordKeeper {
 public:
  RecordKeeper(const System& system, HistoryRecord& record) : system_(&system), record_(&record) {}

  void add_logged(HistoryEvents logged) {
    // What is older than the newest of its sort has been recorded before, and may have been thinned out
    // since.
    std::erase_if(logged, [&](const HistoryEvent& one) {
      const HistoryEvent* newest =
          find_newest([&](const HistoryEvent& old) { return old.boot == boot_ && old.is_like(one); });
      if (one.kind == HistoryKind::card ||
          (newest != nullptr && newest->since_boot > one.since_boot.value_or(0) + one.seconds))
        return true;
      has_news_ |=
          newest == nullptr ||
          one.since_boot > newest->since_boot.value_or(0) + newest->seconds + kRepeatSeconds ||
          (!one.owner.empty() &&
           (newest->owner.empty() || (one.since_boot > newest->since_boot && one.owner != newest->owner)));
      return false;
    });
    for (HistoryEvent& one : logged) one.sources.clear();
    has_repeats_ = join_events(logged, record_->events);
  }

  void add_seen(HistoryEvent event) {
    event.boot = boot_;
    event.since_boot = uptime();
    if (event.kind == HistoryKind::card ? !place_card(event) : is_known(event)) return;
    record_->events.push_back(std::move(event));
    has_news_ = true;
  }

  // Returns whether to write.
  bool finish() {
    const bool is_due =
        record_->boot != boot_ || std::abs(uptime() - record_->uptime) >= kSecondsBetweenWrites;
    if (record_->started == 0) record_->started = system_->now;
    record_->boot = boot_;
    record_->uptime = uptime();
    return has_news_ || (has_repeats_ && is_due);
  }

 private:
  [[nodiscard]] int64_t uptime() const { return system_->now - system_->boot_time; }

  [[nodiscard]] const HistoryEvent* find_newest(
      const std::function<bool(const HistoryEvent&)>& matches) const {
    const auto found = std::find_if(record_->events.rbegin(), record_->events.rend(), matches);
    return found != record_->events.rend() ? &*found : nullptr;
  }

  // False if the record has the card in that place already.
  [[nodiscard]] bool place_card(HistoryEvent& card) const {
    const HistoryEvent* before = find_newest(
        [&](const HistoryEvent& old) { return old.kind == HistoryKind::card && old.gpu == card.gpu; });
    if (before == nullptr || before->boot != boot_) {
      card.time = system_->boot_time;
      card.since_boot = 0;
    }
    if (before == nullptr) return true;
    if (before->uuid == card.uuid) return before->serial.empty() && !card.serial.empty();
    card.id = kCardReplaced;
    return true;
  }

  // A fault that stands is seen by every scan, and a hook tests before every job.
  [[nodiscard]] bool is_known(const HistoryEvent& event) const {
    const bool is_test = event.kind == HistoryKind::test;
    const HistoryEvent* found = find_newest([&](const HistoryEvent& old) {
      if (old.boot != boot_ || old.gpu != event.gpu) return false;
      if (!is_test) return old.id == event.id;
      return old.id == event.id ? old.text == event.text
                                : old.kind == HistoryKind::test || old.kind == HistoryKind::fault;
    });
    return found != nullptr &&
           (!is_test || (found->id == event.id && found->since_boot > uptime() - kRepeatSeconds));
  }

  const System* system_;
  HistoryRecord* record_;
  std::string boot_ = history_boot_id(boot_key(*system_));
  bool has_news_ = false, has_repeats_ = false;
};

}  // namespace

void serve_history_note_job(const Host& host, const HistoryNote& note) {
  const System system = read_system(host);
  if (system.boot_time <= 0) return debug("the history is not recorded: the time of the boot is not known");
  HistoryEvents logged = read_ring_buffer_events(host, system).events;
  for (HistoryEvent& event : logged) {
    if (!event.gpu.empty()) event.owner = owners_hit(event, note.tenants);
  }
  const Result<void> changed = change_history_record(host, [&](HistoryRecord& record) {
    RecordKeeper keeper(system, record);
    keeper.add_logged(logged);
    for (HistoryEvent event : note.events) {
      event.time = system.now;
      if (event.kind == HistoryKind::fault) event.owner = owners_hit(event, note.tenants);
      keeper.add_seen(std::move(event));
    }
    return keeper.finish();
  });
  if (!changed) debug("the history is not recorded: " + changed.error().message);
}

}  // namespace gpunode
