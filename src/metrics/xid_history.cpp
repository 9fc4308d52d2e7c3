#include "metrics/xid_history.h"

#include "base/format.h"
#include "knowledge/xids.h"

namespace gpunode {

void XidHistory::add_event(const std::string& gpu, int code, Clock::time_point now, Clock::duration window) {
  XidTally& tally = gpus_[gpu][code];
  ++tally.from_nvml;
  tally.last_event_second = latest_second_;
  tally.recently_from_nvml.add(now, window);
  tally.latest = now;
}

void XidHistory::add_log(const XidLog& log, Clock::time_point now, Clock::duration window) {
  const bool is_first = !next_record_;
  next_record_ = log.next_record;
  latest_second_ = std::max(latest_second_, log.latest_second);
  if (log.driver_loaded && !is_first) forget_latest();
  Clock::duration order = -Clock::duration(log.xids.size());  // orders Xids of the same second
  for (const LoggedXid& xid : log.xids) {
    // The log's clock drifts from the uptime, so use it only for Xids from before the first read.
    const Clock::time_point when = now - std::chrono::seconds(is_first ? xid.age_seconds : 0) + ++order;
    XidTally& tally = gpus_[xid.gpu][xid.code];
    ++(is_first ? tally.logged_before_start : tally.logged);
    tally.recently_logged.add(when, window);
    if (!xid.before_reload) tally.latest = std::max(tally.latest, std::optional(when));
  }
}

KernelLog XidHistory::heard_since(HeardCounts& seen) const {
  KernelLog events;
  for (const auto& [gpu, tallies] : gpus_) {
    for (const auto& [code, tally] : tallies) {
      // Skip the recovery Xid: its action is in the kernel message's text, which NVML's event lacks.
      if (std::exchange(seen[{gpu, code}], tally.from_nvml) == tally.from_nvml || code == kRecoveryXid)
        continue;
      events.push_back({.kind = EventKind::xid,
                        .gpu = gpu,
                        .code = code,
                        .text = fmt::format("NVML reported Xid {}", code),
                        .since_boot = tally.last_event_second});
    }
  }
  return events;
}

void XidHistory::forget_latest() {
  for (auto& [gpu, tallies] : gpus_) {
    for (auto& [code, tally] : tallies) tally.latest.reset();
  }
}

const XidHistory::Tallies& XidHistory::of(const std::string& gpu) const {
  static const Tallies none;
  const auto found = gpus_.find(gpu);
  return found != gpus_.end() ? found->second : none;
}

int XidHistory::current(const std::string& gpu, Clock::time_point start, bool is_faulty) const {
  int current = 0;
  std::optional<Clock::time_point> latest;
  for (const auto& [code, tally] : of(gpu)) {
    if (tally.latest <= latest) continue;
    const Xid* xid = find_xid(code);
    const bool lasts = is_faulty && xid != nullptr && xid->kind == XidClass::hardware;
    if (!lasts && tally.latest < start) continue;
    current = code;
    latest = tally.latest;
  }
  return current;
}

}  // namespace gpunode
